VERSION := $(shell ./version)
DIST    := ../dist
ARCHES  := amd64 arm64
STAMP   := -X github.com/logplayer/logplayer/internal/base/version.stamp=$(VERSION)

KUBERNETES := kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16
CONDA      := $(abspath ../.tools/kubernetes)
INSTALLED  := $(CONDA)/installed-$(shell echo $(KUBERNETES) | tr ' =' '_-')

.PHONY: dist test test-extra

# The commit's time stands for the files' own, so that one commit gives the same bytes each time.
dist: export SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || date +%s)
dist: export CGO_ENABLED := 0
dist:
	@echo '$(VERSION)' | grep -Eqx '[0-9][0-9A-Za-z.+-]*' || { echo 'VERSION=$(VERSION) is not a version such as 1.2.0 or 1.2.0-rc1' >&2; exit 1; }
	../scripts/debian-commands dpkg-deb=dpkg
	mkdir -p $(DIST) && rm -f $(DIST)/logplayer_* $(DIST)/SHA256SUMS
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	go build -trimpath -o $$work/logplayer ../cmd/logplayer; \
	for shell in bash zsh fish; do $$work/logplayer completion $$shell >$$work/$$shell; done; \
	for arch in $(ARCHES); do \
		binary=$(DIST)/logplayer_$(VERSION)_linux_$$arch; \
		GOOS=linux GOARCH=$$arch go build -trimpath -ldflags '-s -w $(STAMP)' -o $$binary ../cmd/logplayer; \
		debian/build $(VERSION) $$arch $$binary $$work $(DIST)/logplayer_$(VERSION)_$$arch.deb; \
	done
	cd $(DIST) && sha256sum logplayer_* >SHA256SUMS

test:
	../scripts/debian-commands systemd-analyze=systemd strace=strace ps=procps fakeroot=fakeroot \
		dh_bash-completion=bash-completion zsh=zsh fish=fish
	go test -count=1 -timeout 15m -tags deploy $(if $(RUN),-v -run '$(RUN)') .

test-extra: $(INSTALLED)
	$(MAKE) -C .. kafka
	PATH="$(CONDA)/bin:$$PATH" go test -count=1 -tags conda $(if $(RUN),-v -run '$(RUN)') .

$(INSTALLED):
	micromamba create --quiet --yes --prefix $(CONDA) --override-channels --channel conda-forge $(KUBERNETES)
	touch $@
