PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# topicscan looks here by itself; spark-submit and the peers need to be told.
OWN_JAVA := $(CURDIR)/$(VENV)/java
WITH_JAVA := if [ -d "$(OWN_JAVA)" ]; then export JAVA_HOME="$(OWN_JAVA)/lib/jvm" PATH="$(OWN_JAVA)/bin:$$PATH"; fi;

PYTEST := $(WITH_JAVA) $(BIN)/pytest
DIST ?= dist
JARS := $(VENV)/jars
SPACY_MODEL = $$(dirname $(CURDIR)/$(VENV)/spacy-model/*/en_core_web_sm-*/config.cfg)

.PHONY: setup demo dist docs lint benchmark
.PHONY: test test-slow test-parsers test-cluster test-spark3 test-airflow test-browser test-encoder
.PHONY: platforms test-platforms test-connect-s3 test-tables test-yarn

setup: $(VENV)/.core
	@scripts/ensure-java.sh "$(OWN_JAVA)"

demo: setup
	$(BIN)/topicscan demo --overwrite

test: setup $(VENV)/.dev
	@$(PYTEST) -m "not slow" --numprocesses 2 --dist loadfile

test-slow: setup $(VENV)/.dev $(VENV)/spark.jsa
	@$(PYTEST) -m slow

test-parsers: setup $(VENV)/.dev $(VENV)/.spacy $(VENV)/.stanza $(VENV)/spacy-model
	@export TOPICSCAN_SPACY_MODEL=$(SPACY_MODEL); $(PYTEST) tests/parsers

test-encoder: setup $(VENV)/.dev $(VENV)/.encoder $(VENV)/spark.jsa
	@$(PYTEST) tests/encoder

test-cluster: setup $(VENV)/.dev $(VENV)/spark.jsa $(VENV)/compose
	@export PATH="$$PATH:$(CURDIR)/$(VENV)/compose/bin"; $(PYTEST) tests/cluster

test-spark3: setup $(VENV)/.dev $(VENV)/spark3
	@export PYTHONPATH=$(CURDIR)/$(VENV)/spark3; $(PYTEST) tests/spark3

test-airflow: setup $(VENV)/.dev $(VENV)/spark.jsa $(VENV)/airflow/bin/airflow
	@$(PYTEST) tests/nightly

test-platforms: test-connect-s3 test-tables test-yarn

# All that those three need.
platforms: setup $(VENV)/.dev $(VENV)/.connect $(VENV)/spark.jsa $(VENV)/airflow/bin/airflow \
	$(VENV)/client $(VENV)/seaweedfs $(VENV)/spark41 $(VENV)/packed/env.tar.gz \
	$(JARS)/s3 $(JARS)/tables $(JARS)/hadoop

test-connect-s3: platforms
	@export SPARK_DIST_CLASSPATH="$(CURDIR)/$(JARS)/s3/*"; \
		$(PYTEST) tests/platforms/test_s3.py tests/platforms/test_connect.py

test-tables: platforms
	@export SPARK_DIST_CLASSPATH="$(CURDIR)/$(JARS)/tables/*" PYTHONPATH=$(CURDIR)/$(VENV)/spark41; \
		$(PYTEST) tests/platforms/test_tables.py

test-yarn: platforms
	@$(PYTEST) tests/platforms/test_yarn.py

test-browser: setup $(VENV)/.dev $(VENV)/.browser
	@scripts/ensure-chromium.sh
	@$(PYTEST) tests/browser

dist: $(VENV)/.core
	$(BIN)/python scripts/build_dist.py "$(DIST)"

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make benchmark TOPICSCAN_DATA=folder [ONLY="scan_speed ..."]
benchmark: setup $(VENV)/.dev $(VENV)/.connect $(VENV)/.peers $(VENV)/mallet $(VENV)/spacy-model
	@$(WITH_JAVA) TOPICSCAN_SPACY_MODEL=$(SPACY_MODEL) MALLET_HOME=$(VENV)/mallet $(BIN)/python -m benchmarks $(ONLY)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("topicscan needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.browser $(VENV)/.connect $(VENV)/.dev $(VENV)/.docs $(VENV)/.encoder $(VENV)/.peers $(VENV)/.spacy $(VENV)/.stanza: $(VENV)/.%: $(VENV)/.core
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@

# These suites start dozens of JVMs, and each is ready in half the time with its classes archived.
$(VENV)/spark.jsa: $(VENV)/.core
	@$(WITH_JAVA) PATH="$(CURDIR)/$(BIN):$$PATH" SPARK_LOCAL_IP=127.0.0.1 \
		SPARK_SUBMIT_OPTS="-XX:TieredStopAtLevel=1 -XX:ArchiveClassesAtExit=$(CURDIR)/$@" \
		spark-submit scripts/use_spark.py > $@.log 2>&1 || echo "Java made no archive: see $@.log"

$(VENV)/mallet: | $(BIN)/pip
	scripts/conda-forge.sh "$(CURDIR)/$@" --no-deps mallet

$(VENV)/spacy-model: | $(BIN)/pip
	scripts/conda-forge.sh "$(CURDIR)/$@" --no-deps spacy-model-en_core_web_sm

$(VENV)/compose: | $(BIN)/pip
	scripts/conda-forge.sh "$(CURDIR)/$@" docker-compose

$(VENV)/spark3: | $(BIN)/pip
	$(BIN)/pip install --quiet --no-warn-conflicts --target $@ "pyspark==3.5.*"

# The newest Spark that both Delta and Iceberg are built for.
$(VENV)/spark41: | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps --target $@ "pyspark==4.1.*"

$(VENV)/client: | $(VENV)/.core
	$(BIN)/pip install --quiet --no-deps --target $@ \
		"pyspark-client==$$($(BIN)/python -c 'import pyspark; print(pyspark.__version__[:3])').*"

$(VENV)/seaweedfs: | $(BIN)/pip
	scripts/conda-forge.sh "$(CURDIR)/$@" seaweedfs

# Hadoop's jars must be of the version that pyspark carries.
HADOOP = $$($(BIN)/python -c 'import pathlib, pyspark; \
	print(next(pathlib.Path(pyspark.__path__[0]).glob("jars/hadoop-client-api-*")).stem[18:])')
JARS_s3 = org.apache.hadoop:hadoop-aws:$(HADOOP) software.amazon.awssdk:bundle:2.35.4 \
	software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.3.1
JARS_hadoop = org.apache.hadoop:hadoop-client-minicluster:$(HADOOP) \
	org.junit.jupiter:junit-jupiter-api:5.13.4 org.junit.platform:junit-platform-commons:1.13.4 \
	org.opentest4j:opentest4j:1.3.0 $(foreach name,prov pkix util,org.bouncycastle:bc$(name)-jdk18on:1.82)
JARS_tables = org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0 $(foreach name, \
	spark_4.1_2.13 storage kernel-api kernel-defaults kernel-unitycatalog,io.delta:delta-$(name):4.4.1)

$(JARS)/%: | setup
	@$(WITH_JAVA) scripts/fetch-jars.sh $(BIN)/python "$(CURDIR)/$@" $(JARS_$*)

# By the recipe of docs/cluster.md.
$(VENV)/packed/env.tar.gz: pyproject.toml | $(VENV)/.core
	rm -rf $(@D) && $(BIN)/python scripts/build_dist.py $(@D)/dist
	$(PYTHON) -m venv $(@D)/env
	$(@D)/env/bin/pip install --quiet --requirement $(@D)/dist/requirements.txt venv-pack
	$(@D)/env/bin/venv-pack --quiet --prefix $(@D)/env --compress-level 1 --output $@

# Apart, since Airflow's Spark provider installs a pyspark of its own, with no spark-submit.
$(VENV)/airflow/bin/airflow: dags/requirements.txt | $(BIN)/pip
	$(PYTHON) -m venv $(VENV)/airflow
	$(VENV)/airflow/bin/pip install --quiet --no-compile --requirement $<
	@touch $@
