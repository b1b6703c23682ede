# Tools are pinned here and installed into .tools, which git ignores.
TOOLS := $(CURDIR)/.tools
# The makers of buf publish it on PyPI. The other Go tools are built, since their makers publish to no registry.
BUF_VERSION := 1.75.0
BUF := $(TOOLS)/installed/buf-$(BUF_VERSION)
LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
GEN_GO := google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
GEN_GRPC := google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2

# Builds, tests and releases all use these, so that a package is compiled once.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath

export PATH := $(TOOLS)/bin:$(PATH)
installed = $(foreach tool,$(1),$(TOOLS)/installed/$(tool))
POSTGRES_VERSION := 18.6
NEW_POSTGRES := $(TOOLS)/postgres-$(POSTGRES_VERSION)
OLD_POSTGRES := $(TOOLS)/postgres-14.23
POSTGRES_PACKAGES := ./internal/source/postgres ./internal/target/postgres ./internal/driver/pg ./internal/ops/doctor
# These tests are about sizes. They run once, on Debian's PostgreSQL if they need one.
LARGE := EndlessObject|TenThousandCommits|ACrashAroundAnyWrite|ATrickleLeaves|ManyWideTables|LogGrowsInProportion|PartsAreNumbered|MemoryDoesNotGrowWithTheSpan
MYSQL := $(TOOLS)/mysql-8.4
MYSQL_PACKAGES := ./internal/driver/mysql/... ./internal/source/mysql ./internal/target/mysql
SEAWEEDFS_VERSION := 4.18
export WEED := $(TOOLS)/seaweedfs-$(SEAWEEDFS_VERSION)/bin/weed
ISO_CODES := $(TOOLS)/iso_3166-2.json
SPARK_DELTA := $(TOOLS)/spark-delta
VENV := $(TOOLS)/venv
OLD_PYTHON := $(TOOLS)/python-3.10
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check --no-cache-dir --only-binary :all:
PYTHON_WIRE := python/src/logplayer/_wire
# The commit that users run, from which the present code must go on.
RELEASED_COMMIT := 8311bb48558da18877ed799465dc04643c163ba9
RELEASED := $(TOOLS)/released-$(RELEASED_COMMIT)

.PHONY: demo demo-postgres build install dist test test-live test-static test-quick test-race test-postgres test-mariadb test-mysql mysql-server test-e2e test-bench test-monitoring test-deploy test-kubernetes test-extra test-old-postgres test-new-postgres test-s3 kafka debezium test-kafka test-upgrade test-delta test-spark test-python test-python-oldest system-packages venv lint lint-python generate generated arm64 tla mutants fuzz soak bench clean

demo: build
	bin/logplayer demo

demo-postgres: build
	bin/logplayer demo postgres

build:
	go build -o bin/logplayer ./cmd/logplayer

install:
	go install ./cmd/logplayer

dist:
	$(MAKE) -C deploy dist

test-quick:
	go test ./...

test: system-packages venv $(ISO_CODES)
	$(MAKE) --jobs 2 test-live test-static

# These depend on no clock, so they take the processor time that the others leave.
test-static:
	nice -n 19 $(MAKE) --jobs 1 lint generated arm64 tla

test-live:
	$(MAKE) --jobs 1 test-race test-e2e test-kafka test-upgrade test-python test-delta test-spark mutants test-bench test-monitoring test-deploy

# The quick tests and those of PostgreSQL and MariaDB. The race detector is left out where it would add minutes: for the
# LARGE tests, and for Parquet, which starts no goroutine.
test-race: system-packages
	CGO_ENABLED=1 go test -race -timeout 20m -tags postgres,mysql -skip '$(LARGE)' $$(go list -tags postgres,mysql ./... | grep -v /parquetfile$$)
	go test -timeout 20m -tags postgres -run '$(LARGE)' ./internal/row/jsonl ./internal/target/delta ./internal/source/postgres ./internal/target/postgres
	go test ./internal/row/parquetfile

# The part of test-race that needs PostgreSQL, without the detector.
test-postgres: system-packages
	go test -count=1 -timeout 20m -tags postgres $(POSTGRES_PACKAGES)

test-mariadb: system-packages
	go test -count=1 -timeout 20m -tags mysql,postgres $(MYSQL_PACKAGES)

test-e2e: system-packages venv build $(ISO_CODES)
	go test -count=1 -p 1 -timeout 20m -tags e2e,postgres,mysql ./e2e ./e2e/mysql ./examples/...

test-bench: system-packages
	cd bench && go test ./...
	$(MAKE) -C bench smoke

test-monitoring: system-packages
	$(MAKE) -C deploy/monitoring

test-deploy:
	$(MAKE) -C deploy test

arm64:
	GOARCH=arm64 go build ./...

system-packages:
	scripts/debian-commands gcc=build-essential java=openjdk-17-jre-headless mvn=maven pip3=python3-pip \
		chromium=chromium curl=curl openssl=openssl pgbouncer=pgbouncer mosquitto_pub=mosquitto-clients mariadbd=mariadb-server-core mariadb=mariadb-client-core sysbench=sysbench
	@ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || scripts/debian-commands /usr/lib/postgresql/bin/initdb=postgresql

venv: $(VENV)/installed

test-python: venv build
	cd python && $(VENV)/bin/pytest --quiet

kafka: system-packages
	$(MAKE) -C bench kafka

debezium: system-packages
	$(MAKE) -C bench debezium

test-kafka: kafka debezium venv build
	go test -count=1 -timeout 20m -parallel 8 -tags kafka,postgres -p 1 ./internal/log/kafka ./e2e/kafka ./e2e/kafkatarget ./e2e/producers

test-upgrade: $(RELEASED)/logplayer kafka venv build
	LOGPLAYER_RELEASED=$(RELEASED) go test -count=1 -timeout 20m -parallel 2 -tags upgrade ./e2e/upgrade

# Delta tables, as the deltalake package reads and writes them.
test-delta: venv build
	$(VENV)/bin/pytest --quiet e2e/delta

test-spark: system-packages venv build $(SPARK_DELTA)/pom.xml
	$(VENV)/bin/pytest --quiet e2e/spark
	$(VENV)/bin/pytest --quiet e2e/sparkdelta

# The oldest Python, grpcio and protobuf that the package allows.
test-python-oldest: $(OLD_PYTHON)/installed build
	cd python && $(OLD_PYTHON)/bin/python -m pytest --quiet --ignore tests/test_install.py --ignore tests/test_delta.py

# For checks that need programs from conda-forge.
test-extra: venv build $(OLD_PYTHON)/installed $(OLD_POSTGRES) $(NEW_POSTGRES) $(WEED) $(MYSQL)
	$(MAKE) --jobs 2 test-new-postgres test-mysql test-s3 test-old-postgres test-python-oldest
	$(MAKE) test-kubernetes

test-kubernetes:
	$(MAKE) -C deploy test-extra

test-old-postgres: $(OLD_POSTGRES)
	POSTGRES_BIN=$(OLD_POSTGRES)/bin go test -count=1 -timeout 20m -tags postgres -skip '$(LARGE)' $(POSTGRES_PACKAGES)

test-new-postgres: $(OLD_POSTGRES) $(NEW_POSTGRES)
	POSTGRES_BIN=$(NEW_POSTGRES)/bin go test -count=1 -timeout 20m -tags postgres,conda -skip '$(LARGE)' $(POSTGRES_PACKAGES)
	POSTGRES_BIN=$(NEW_POSTGRES)/bin OLD_POSTGRES_BIN=$(OLD_POSTGRES)/bin go test -count=1 -tags e2e,postgres,conda -run 'OldestVersion|Superuser' ./e2e

test-mysql: system-packages venv build $(MYSQL)
	MYSQLD=$(MYSQL)/bin/mysqld go test -count=1 -p 1 -timeout 20m -tags e2e,mysql,postgres $(MYSQL_PACKAGES) ./e2e/mysql

mysql-server: $(MYSQL)

test-s3: $(WEED)
	go test -count=1 -tags conda ./internal/driver/bucket
	go test -count=1 -tags conda -run S3 ./internal/target/delta

lint: lint-python $(call installed,$(LINT))
	@unformatted=$$(gofmt -l $$(git ls-files -co --exclude-standard '*.go')); test -z "$$unformatted" || { echo "gofmt: $$unformatted"; exit 1; }
	golangci-lint run ./...
	cd bench && golangci-lint run ./...
	go mod tidy -diff

lint-python: venv
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy --config-file python/pyproject.toml --cache-dir $(TOOLS)/mypy python/src python/generate.py examples/python examples/adcounts bench/delta/baseline.py bench/delta/latest.py bench/compute/scan.py

generate: venv $(BUF) $(call installed,$(GEN_GO) $(GEN_GRPC))
	cd proto && buf format -w && buf generate
	$(VENV)/bin/python python/generate.py $(PYTHON_WIRE)
	go test ./internal/testkit/api -update

# The listing of the Go API is compared by a test in internal/testkit/api.
generated: venv $(BUF) $(call installed,$(GEN_GO) $(GEN_GRPC))
	cd proto && buf lint && buf format --diff --exit-code
	rm -rf $(TOOLS)/generated
	cd proto && buf generate -o $(TOOLS)/generated
	diff -r -x '*.proto' proto/logplayer $(TOOLS)/generated/logplayer
	$(VENV)/bin/python python/generate.py $(TOOLS)/generated/python
	diff -r -x '__*' $(PYTHON_WIRE) $(TOOLS)/generated/python

tla: system-packages
	$(MAKE) -C tla

mutants:
	go test -count=1 -timeout 20m -tags mutants ./internal/testkit/mutants

FUZZTIME := 200000x
fuzz:
	scripts/fuzz $(FUZZTIME)

soak: fuzz kafka build
	scripts/debian-commands ip=iproute2
	go test -count=1 -timeout 0 ./internal/testkit/sim ./internal/testkit/kafkasim -schedules 100000
	go test -count=1 -timeout 30m -tags kafka -v -run ThroughFaults ./e2e/kafka -fault-rounds 10
	go test -count=1 -timeout 30m -tags e2e,soak -v -run 'Kills|Partitions' ./e2e
	go test -count=1 -timeout 2h -tags e2e,postgres -v -run RandomMigrations ./e2e -migrations 5000

bench: system-packages
	$(MAKE) -C bench ONLY=$(ONLY)

clean:
	rm -rf bin dist .tools bench/results

$(BUF): | $(VENV)/installed
	$(VENV)/bin/python $(PIP_INSTALL) --upgrade --target $(TOOLS)/buf buf-bin==$(BUF_VERSION)
	install -D $(TOOLS)/buf/bin/buf $(TOOLS)/bin/buf
	@mkdir -p $(@D) && touch $@

$(TOOLS)/installed/%:
	GOBIN=$(TOOLS)/bin go install $*
	@mkdir -p $(dir $@) && touch $@

# Debian's python3 lacks ensurepip until python3-venv is installed, which has no command of its own.
$(VENV)/installed: python/requirements-test.txt
	@python3 -c 'import ensurepip' 2>/dev/null || scripts/debian-commands ensurepip=python3-venv
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/python $(PIP_INSTALL) --no-deps -r $<
	touch $@

$(OLD_PYTHON)/installed: python/requirements-oldest.txt
	rm -rf $(OLD_PYTHON)
	micromamba create --quiet --yes --prefix $(OLD_PYTHON) --channel conda-forge python=3.10 pip
	$(OLD_PYTHON)/bin/python $(PIP_INSTALL) -r $<
	touch $@

# The binary comes last, since it marks a finished build.
$(RELEASED)/logplayer:
	@git cat-file -e '$(RELEASED_COMMIT)^{commit}' || { \
		echo "The upgrade test builds commit $(RELEASED_COMMIT), which this checkout lacks. In a shallow clone, run: git fetch --unshallow"; exit 1; }
	rm -rf $(RELEASED)
	mkdir -p $(RELEASED)/source
	git archive $(RELEASED_COMMIT) | tar -x -C $(RELEASED)/source
	cd $(RELEASED)/source && go build -buildvcs=false -o ../built ./cmd/logplayer
	mv $(RELEASED)/source/python/src $(RELEASED)/python
	rm -rf $(RELEASED)/source
	mv $(RELEASED)/built $@

# Delta's connector runs only in the Spark that it was built for, which is older than the venv's. The copy of the pom marks a finished install.
$(SPARK_DELTA)/pom.xml: e2e/sparkdelta/pom.xml | system-packages $(VENV)/installed
	rm -rf $(SPARK_DELTA)
	$(VENV)/bin/python $(PIP_INSTALL) --no-binary pyspark --no-deps --target $(SPARK_DELTA)/python pyspark==4.2.1
	mvn --batch-mode --quiet -Dmaven.repo.local=$(TOOLS)/kafka/repository --file $< org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DincludeGroupIds=io.delta,io.unitycatalog -DoutputDirectory=$(SPARK_DELTA)
	cp $< $@

$(ISO_CODES):
	scripts/debian-file iso-codes usr/share/iso-codes/json/iso_3166-2.json $@

$(TOOLS)/postgres-%:
	micromamba create --quiet --yes --prefix $@ --channel conda-forge postgresql=$*

$(MYSQL):
	micromamba create --quiet --yes --prefix $@ --channel conda-forge mysql-server=8.4

$(WEED):
	micromamba create --quiet --yes --prefix $(@:/bin/weed=) --channel conda-forge seaweedfs=$(SEAWEEDFS_VERSION)
