# make [ONLY=delivery|postgres|mysql|delta|scale|compute] [MEASURES=latency,throughput] [PEERS=no] [LENGTH=full|quick|smoke]
LENGTH ?= full
PEERS ?= $(if $(filter delivery postgres mysql scale compute,$(or $(ONLY),delivery)),yes,no)

NATS_VERSION := v2.15.3
MAVEN_COPY := org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies

TOOLS := $(abspath ../.tools)
BUILT := $(TOOLS)/bench
KAFKA := $(TOOLS)/kafka
DEBEZIUM := $(TOOLS)/debezium
SPARK_KAFKA := $(TOOLS)/spark-kafka
NATS := $(TOOLS)/nats-$(NATS_VERSION)/nats-server

ifeq ($(PEERS),yes)
PEER_FILES := $(KAFKA)/pom.xml $(NATS) $(if $(filter smoke,$(MAKECMDGOALS)),,$(SPARK_KAFKA)/pom.xml $(DEBEZIUM)/pom.xml)
PEER_FLAGS := --kafka "$(KAFKA)/libs" --nats "$(NATS)" --spark-kafka "$(SPARK_KAFKA)" --debezium "$(DEBEZIUM)"
# Debezium's connector does not read MariaDB, so a run with peers is on MySQL.
ifeq ($(filter smoke,$(MAKECMDGOALS))$(filter-out mysql,$(ONLY)),)
export MYSQLD ?= $(TOOLS)/mysql-8.4/bin/mysqld
PEER_FILES += $(DEBEZIUM)/mysql.xml mysql-server
endif
else ifneq ($(PEERS),no)
$(error PEERS is "$(PEERS)": expected yes or no)
endif

.PHONY: kafka debezium mysql-server run smoke build peers python generate

run: build peers $(if $(filter delta compute,$(or $(ONLY),delta)),python)
	"$(BUILT)/bench" --logplayer "$(BUILT)/logplayer" --python "$(TOOLS)/venv/bin/python" $(PEER_FLAGS) --length "$(LENGTH)" --measures "$(MEASURES)" $(FLAGS) $(ONLY)

smoke: override LENGTH := smoke
smoke: run

build:
	cd .. && CGO_ENABLED=0 go build -o "$(BUILT)/logplayer" ./cmd/logplayer
	CGO_ENABLED=0 go build -o "$(BUILT)/bench" .

peers: $(PEER_FILES)

kafka: $(KAFKA)/pom.xml

debezium: $(DEBEZIUM)/pom.xml

python:
	$(MAKE) -C .. venv

mysql-server:
	$(MAKE) -C .. mysql-server

# The root's target installs the tools. A test in delta fails if the code is not current.
generate:
	$(MAKE) -C .. generated
	cd delta/shapes && PATH="$(TOOLS)/bin:$$PATH" buf generate

# The copy of the pom marks a finished install.
$(KAFKA)/pom.xml: kafka/pom.xml
	rm -rf "$(KAFKA)"
	mvn --batch-mode --quiet -Dmaven.repo.local="$(KAFKA)/repository" --file $< $(MAVEN_COPY) -DincludeScope=runtime -DoutputDirectory="$(KAFKA)/libs"
	cp $< "$@"

$(SPARK_KAFKA)/pom.xml: compute/pom.xml | $(KAFKA)/pom.xml
	rm -rf "$(SPARK_KAFKA)"
	mvn --batch-mode --quiet -Dmaven.repo.local="$(KAFKA)/repository" --file $< $(MAVEN_COPY) -DoutputDirectory="$(SPARK_KAFKA)" \
		-DincludeArtifactIds=spark-sql-kafka-0-10_2.13,spark-token-provider-kafka-0-10_2.13,kafka-clients,commons-pool2
	cp $< "$@"

$(DEBEZIUM)/pom.xml: debezium/pom.xml debezium/connect.xml | $(KAFKA)/pom.xml
	rm -rf "$(DEBEZIUM)"
	mvn --batch-mode --quiet -Dmaven.repo.local="$(KAFKA)/repository" --file debezium/connect.xml $(MAVEN_COPY) -DincludeScope=runtime -DoutputDirectory="$(DEBEZIUM)/connect"
	mvn --batch-mode --quiet -Dmaven.repo.local="$(KAFKA)/repository" --file $< $(MAVEN_COPY) -DincludeScope=runtime \
		-DexcludeGroupIds=org.apache.kafka,org.slf4j,com.fasterxml.jackson -DoutputDirectory="$(DEBEZIUM)/plugins/debezium"
	cp $< "$@"

$(DEBEZIUM)/mysql.xml: debezium/mysql.xml $(DEBEZIUM)/pom.xml
	rm -rf "$(DEBEZIUM)/plugins/mysql"
	mvn --batch-mode --quiet -Dmaven.repo.local="$(KAFKA)/repository" --file $< $(MAVEN_COPY) -DincludeScope=runtime \
		-DexcludeGroupIds=org.apache.kafka,org.slf4j,com.fasterxml.jackson -DoutputDirectory="$(DEBEZIUM)/plugins/mysql"
	cp $< "$@"

$(NATS):
	GOBIN="$(@D)" CGO_ENABLED=0 go install github.com/nats-io/nats-server/v2@$(NATS_VERSION)
