# Checks the alert rules and the dashboard. promtool is unpacked from Debian's prometheus package,
# which installing would start as a service.
TOOLS := $(abspath ../../.tools)
export PATH := $(TOOLS)/bin:$(PATH)

.PHONY: check
check: $(TOOLS)/bin/promtool
	$(TOOLS)/bin/promtool check rules --lint-fatal alerts.yaml
	$(TOOLS)/bin/promtool test rules alerts_test.yaml
	go test -count=1 -tags e2e,postgres .

$(TOOLS)/bin/promtool:
	../../scripts/debian-file prometheus usr/bin/promtool $@
