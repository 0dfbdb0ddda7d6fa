# Thin wrappers over CMake. Each target first installs what it needs, if that is missing.

WERROR ?= OFF
JOBS ?= $(shell nproc)
PYTEST = /usr/bin/python3 -m pytest
# The tests spend much of their time waiting, so more run at once than there are cores.
PYTEST_ARGS ?= --numprocesses $(shell echo $$(($(JOBS) > 4 ? 8 : $(JOBS) * 2)))
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))

REDIS ?= .peers/redis/bin/redis-server
VALKEY ?= .peers/valkey/bin/valkey-server
NATS ?= .peers/nats/usr/sbin/nats-server
ETCD ?= .peers/etcd/usr/bin/etcd

C_FILES = $(wildcard *.c) $(shell find $(wildcard store broker gateway cli tests) -name '*.[ch]')

export CMAKE_GENERATOR = Ninja
configure = cmake -S . -B $(1) --log-level=WARNING -DWEIR_WERROR=$(WERROR)
compile = cmake --build $(1) --parallel $(JOBS) --target
unit_tests = ctest --test-dir $(1) --parallel $(JOBS) --output-on-failure --no-tests=error

.NOTPARALLEL:
.PHONY: build deps configure run cluster test test-faults test-faults-weakened test-peers test-sanitize test-threads test-io-threads coverage package test-package fuzz lint format docs bench soak bench-cluster bench-failover bench-slot-move bench-bullmq bench-celery bench-commands bench-families bench-console clean

build: configure
	$(call compile,build) all

deps:
	@scripts/deps build

deps-%:
	@scripts/deps $*

configure: deps
	$(call configure,build)

run: build
	build/weir $(ARGS)

# etcd and three nodes; ARGS="--shards 3" for a cluster. ARGS=--help lists the options.
cluster: deps-etcd build
	@scripts/cluster --etcd $(ETCD) $(ARGS)

test: deps-test build
	$(call compile,build) unit-tests
	$(call unit_tests,build)
	$(PYTEST) $(PYTEST_ARGS)

test-peers: deps-test deps-peers build
	$(PYTEST) $(PYTEST_ARGS) tests/peers
	.peers/python/bin/python -m pytest $(PYTEST_ARGS) tests/clients \
		--ignore tests/clients/test_tls_clients.py -k 'redis_py or celery or rq or (examples and .py])'
	REDIS_CLI=.peers/redis/bin/redis-cli $(PYTEST) tests/clients/test_redis_cli.py
	REDIS_CLI=.peers/valkey/bin/valkey-cli $(PYTEST) tests/clients/test_redis_cli.py

# 240 faults on six shards and 120 blows to moving slots, three trials at a time. WEIR_SEED picks others.
test-faults: deps-test build
	$(PYTEST) --numprocesses 3 -m long tests/faults

# Fails unless the checker objects to a weakened commit rule, read lease, giver and taker.
test-faults-weakened: deps-test build
	$(PYTEST) --numprocesses 2 -m weakened -rP tests/faults

test-sanitize: deps deps-test
	$(call configure,build-sanitize) -DWEIR_SANITIZE=address,undefined
	$(call compile,build-sanitize) weir unit-tests
	$(call unit_tests,build-sanitize)
	WEIR_BINARY=build-sanitize/weir $(PYTEST) $(PYTEST_ARGS)

test-threads: deps deps-test
	$(call configure,build-threads) -DWEIR_SANITIZE=thread
	$(call compile,build-threads) weir
	WEIR_BINARY=build-threads/weir $(PYTEST) $(PYTEST_ARGS) \
		tests/system/test_gateway*.py tests/system/test_tokens.py tests/system/test_io_threads.py \
		$(foreach name,replicaof failover mesh etcd slot_moves,tests/system/test_$(name).py)

test-io-threads: test-threads
	WEIR_BINARY=build-threads/weir WEIR_TEST_IO_THREADS=4 $(PYTEST) $(PYTEST_ARGS) tests/system

# Fails unless `make test` runs 90% of the lines of each layer. The reports are in build-coverage.
coverage: deps deps-test deps-coverage
	$(call configure,build-coverage) -DWEIR_COVERAGE=ON
	$(call compile,build-coverage) weir unit-tests
	find build-coverage -name '*.gcda' -delete
	$(call unit_tests,build-coverage)
	WEIR_BINARY=build-coverage/weir $(PYTEST) $(PYTEST_ARGS)
	gcovr -j $(JOBS) --json build-coverage/lines.json build-coverage
	for layer in store broker gateway; do \
		echo $$layer: && gcovr --add-tracefile build-coverage/lines.json --filter $$layer/ \
			--output build-coverage/$$layer.txt --print-summary --fail-under-line 90 || exit; \
	done

package: deps-package build
	rm -f build/weir_*.deb
	cd build && cpack

# Installs the .deb in a clean Debian root that runs systemd. Needs root.
test-package: deps-test-package package
	tests/package/run build/weir_*.deb

# Each corpus grows in build-fuzz from run to run. An input that fails is saved there too.
fuzz: deps-test deps-peers deps-fuzz build
	CC=clang $(call configure,build-fuzz) -DWEIR_SANITIZE=address,undefined -DWEIR_FUZZ=ON
	$(call compile,build-fuzz) $(FUZZ_TARGETS:=_fuzz)
	PYTHONPATH=tests /usr/bin/python3 tests/fuzz/seeds.py build-fuzz/corpus
	PYTHONPATH=tests /usr/bin/python3 tests/fuzz/parser_seeds.py build-fuzz/corpus
	PYTHONPATH=tests /usr/bin/python3 tests/fuzz/gateway_seeds.py build-fuzz/corpus
	PYTHONPATH=tests /usr/bin/python3 tests/fuzz/replication_seeds.py build-fuzz/corpus
	cd build-fuzz && for name in $(FUZZ_TARGETS); do \
		mkdir -p corpus/$$name && \
		tests/fuzz/$${name}_fuzz -max_total_time=$(FUZZ_SECONDS) -timeout=20 corpus/$$name || exit; \
	done

lint: deps-lint configure
	@clang-format --dry-run --Werror $(C_FILES)
	/usr/bin/python3 -m flake8
	npx eslint .
	npx tsc
	@$(MAKE) -f scripts/tidy.mk --silent --keep-going -j $(JOBS) SOURCES='$(filter %.c,$(C_FILES))'

format: deps-lint
	@clang-format -i $(C_FILES)
	npx eslint --fix .

docs: build
	/usr/bin/python3 scripts/update_references.py build/weir

# Peers that are missing are left out. `make deps-peers` installs Redis and Valkey.
bench: deps-bench deps-etcd build
	$(call compile,build) weir-bench
	build/weir-bench --weir build/weir --redis $(REDIS) --valkey $(VALKEY) --nats $(NATS) \
		--etcd $(ETCD) $(BENCH_ARGS)

# Half an hour of mixed work, in which resources must stay flat. ARGS='5 --follower' for another.
soak: deps-test build
	PYTHONPATH=tests /usr/bin/python3 -m soak $(ARGS)

bench-cluster: deps-bench deps-etcd build
	$(call compile,build) weir-bench
	build/weir-bench --weir build/weir --etcd $(ETCD) $(BENCH_ARGS) cluster

bench-failover: deps-test deps-etcd build
	/usr/bin/python3 tests/bench/failover.py $(BENCH_ARGS)

bench-slot-move: deps-test deps-etcd build
	/usr/bin/python3 tests/bench/slot_move.py $(BENCH_ARGS)

bench-bullmq: deps-test deps-peers build
	node tests/bench/bullmq.js --weir build/weir --redis $(REDIS) $(BENCH_ARGS)

bench-celery: deps-test deps-peers build
	/usr/bin/python3 tests/bench/celery_jobs.py --weir build/weir --redis $(REDIS) $(BENCH_ARGS)

bench-commands: deps-test deps-peers build
	/usr/bin/python3 tests/bench/redis_benchmark.py --redis $(REDIS) $(BENCH_ARGS)

bench-families: deps-test deps-peers build
	/usr/bin/python3 tests/bench/commands.py --redis $(REDIS) --valkey $(VALKEY) $(BENCH_ARGS)

bench-console: deps-test build
	node tests/bench/console.js --weir build/weir $(BENCH_ARGS)

clean:
	rm -rf build build-sanitize build-threads build-coverage build-fuzz .pytest_cache
