# The project's Makefile calls this one. SANITIZE=address,undefined or SANITIZE=thread builds a copy for the tests.
comma := ,
OUT ?= ../bin/pacer/$(or $(subst $(comma),-,$(SANITIZE)),plain)
CFLAGS ?= -g
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -Wmissing-prototypes
# symbols.c depends on tail calls, so optimisation is not a choice.
COMPILE := $(CC) $(LANGUAGE) $(CPPFLAGS) $(CFLAGS) -O2 -foptimize-sibling-calls -fPIC -pthread
CHECKED := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -Werror)
HERE := -L$(OUT) -Wl,-rpath,'$$ORIGIN',--no-as-needed
HEADERS := $(wildcard *.h test/*.h)
SOURCES := $(wildcard *.c)

.PHONY: library test check bench app lint
.DELETE_ON_ERROR:

library: $(OUT)/libqpacer.so

test:
	$(MAKE) check
	$(MAKE) check SANITIZE=address,undefined
	$(MAKE) check SANITIZE=thread

# ARGS names the tests to run.
check: $(OUT)/tests $(OUT)/loader
	$(OUT)/tests $(ARGS)
	$(OUT)/loader

bench: $(OUT)/bench
	$(OUT)/bench $(ARGS)

# What the agent's tests run.
app: $(OUT)/app $(OUT)/libqpacer.so

# All the project's C. The virtual machine's kernel module is formatted, and its own build checks the rest.
PROGRAMS := $(SOURCES) $(wildcard test/*.c ../e2e/vm/testdata/*.c)
lint:
	clang-format --dry-run --Werror $(PROGRAMS) $(HEADERS) ../e2e/vm/machine/pacing.c
	clang-tidy --quiet $(PROGRAMS) -- $(LANGUAGE)

$(OUT)/%.o: %.c $(HEADERS) | $(OUT)
	$(COMPILE) -fvisibility=hidden $(if $(filter symbols.c,$<),,$(CHECKED)) -c -o $@ $<

$(OUT)/libqpacer.so: $(SOURCES:%.c=$(OUT)/%.o)
	$(COMPILE) $(CHECKED) $(LDFLAGS) -shared -Wl,-Bsymbolic,-z,nodelete,-z,now,-z,defs -o $@ $^ -Wl,--no-as-needed -ldl

# The library tells providers apart by their file names.
$(OUT)/libnull-%.so: test/null.c test/null.map $(HEADERS) | $(OUT)
	$(COMPILE) $(CHECKED) -shared -Wl,-Bsymbolic,--version-script=test/null.map -o $@ $<

$(OUT)/libplugin.so: test/plugin.c $(OUT)/libnull-efa.so
	$(COMPILE) $(CHECKED) -shared -o $@ $< $(HERE) -lnull-efa -ldl

$(OUT)/tests: $(wildcard test/*_test.c) test/main.c test/harness.c $(OUT)/libqpacer.so $(OUT)/libnull-rxe.so $(OUT)/libnull-efa.so
	$(COMPILE) $(CHECKED) -o $@ $(filter %.c,$^) $(HERE) -lqpacer -lnull-rxe -ldl

$(OUT)/loader: test/loader.c $(OUT)/libqpacer.so $(OUT)/libplugin.so
	$(COMPILE) $(CHECKED) -o $@ $< $(HERE) -lqpacer -ldl

$(OUT)/bench: test/bench.c test/harness.c $(OUT)/libqpacer.so $(OUT)/libnull-rxe.so
	$(COMPILE) $(CHECKED) -o $@ $(filter %.c,$^) $(HERE) -lqpacer -lnull-rxe -ldl

$(OUT)/app: test/app.c test/harness.c $(OUT)/libnull-rxe.so
	$(COMPILE) $(CHECKED) -o $@ $(filter %.c,$^) $(HERE) -lnull-rxe -ldl

$(OUT):
	mkdir -p $@
