# The project's Makefile calls this one. SANITIZE=address,undefined or SANITIZE=thread builds a copy for the tests.
comma := ,
OUT ?= ../bin/pacer/$(or $(subst $(comma),-,$(SANITIZE)),plain)
CFLAGS ?= -g
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -Wmissing-prototypes
# symbols.c depends on tail calls, so optimisation is not a choice.
# A vector load of two fields that were just stored one by one stalls a post for longer than all its other work.
COMPILE := $(CC) $(LANGUAGE) $(CPPFLAGS) $(CFLAGS) -O2 -foptimize-sibling-calls -fno-tree-vectorize -fPIC -pthread
CHECKED := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -Werror)
HERE := -L$(OUT) -Wl,-rpath,'$$ORIGIN',--no-as-needed
HEADERS := $(wildcard *.h test/*.h test/*/*.h)
HARNESS := test/common.c test/harness.c
SOURCES := $(wildcard *.c)
OBJECTS := $(SOURCES:%.c=$(OUT)/%.o)
# These run before a sanitizer has started.
UNCHECKED := symbols.c lookup.c

# Where scripts/ensure-test-libraries has put rdma-core 65 and glibc 2.28. Without it, their tests are left out.
LIBRARIES ?=

.PHONY: library test check-layers check check-real bench app lint
.DELETE_ON_ERROR:

library: $(OUT)/libqpacer.so

test:
	$(MAKE) check-layers check check-real
	$(MAKE) check check-real SANITIZE=address,undefined
	$(MAKE) check check-real SANITIZE=thread
	$(MAKE) $(OUT)/libhook.so
	MAKE='$(MAKE)' CC='$(CC)' test/jobs $(OUT) $(LIBRARIES)

check-layers: $(OBJECTS)
	test/layers $^

# ARGS names the tests to run.
check: $(OUT)/tests $(OUT)/loader
	$(OUT)/tests $(ARGS)
	$(OUT)/loader

# The real providers, of the system's rdma-core and then of the newer one. SEEDS is how many programs to compare.
check-real: $(OUT)/real-tests $(OUT)/program
	test/real/run $(OUT) $(ARGS)
	$(if $(LIBRARIES),LD_LIBRARY_PATH=$(LIBRARIES)/lib test/real/run $(OUT) $(ARGS))

bench: $(OUT)/cost $(OUT)/bench
	SYSFS_PATH=$(OUT)/sys $(OUT)/cost $(ARGS)
	$(OUT)/bench $(ARGS)

# What the agent's tests run.
app: $(OUT)/app $(OUT)/libqpacer.so

# All the project's C. The virtual machine's kernel module is formatted, and its own build checks the rest.
# clang-tidy checks a header with the files that include it.
JOBS := ../e2e/vm/testdata
PROGRAMS := $(SOURCES) $(wildcard test/*.c test/*/*.c $(JOBS)/*.c $(JOBS)/*/*.c)
MPI_HEADERS = $(addprefix -isystem ,$(shell mpicc --showme:incdirs))
lint:
	clang-format --dry-run --Werror $(PROGRAMS) $(HEADERS) $(wildcard $(JOBS)/*.h $(JOBS)/*/*.h) ../e2e/vm/machine/pacing.c
	printf '%s\n' $(PROGRAMS) | xargs -P "$$(nproc)" -I FILE clang-tidy --quiet FILE -- $(LANGUAGE) $(MPI_HEADERS)

$(OUT)/%.o: %.c $(HEADERS) | $(OUT)
	$(COMPILE) -fvisibility=hidden $(if $(filter $(UNCHECKED),$<),,$(CHECKED)) -c -o $@ $<

$(OUT)/libqpacer.so: $(OBJECTS) $(OUT)/old-libpthread.so $(OUT)/old-libdl.so
	$(COMPILE) $(CHECKED) $(LDFLAGS) -shared -Wl,-Bsymbolic,-z,nodelete,-z,now,-z,defs,--no-as-needed -o $@ $^

# glibc 2.34 moved these functions into libc under new versions, which an older glibc lacks. So the library is linked
# against empty copies of their old homes. It then asks for those files, which every glibc has, and for no version.
IN_libpthread.so.0 := pthread_condattr_setclock pthread_create pthread_detach pthread_setname_np pthread_setschedprio \
	pthread_sigmask
IN_libdl.so.2 := dladdr dlerror dlopen
$(OUT)/old-libpthread.so: SONAME := libpthread.so.0
$(OUT)/old-libdl.so: SONAME := libdl.so.2
$(OUT)/old-%.so: Makefile | $(OUT)
	printf 'void %s(void) {}\n' $(IN_$(SONAME)) | $(CC) $(CFLAGS) -w -x c -fPIC -shared -nostdlib -Wl,-soname,$(SONAME) -o $@ -

# The library tells providers apart by their file names.
$(OUT)/libnull-%.so: test/null.c test/null.map $(HEADERS) | $(OUT)
	$(COMPILE) $(CHECKED) -shared -Wl,-Bsymbolic,--version-script=test/null.map -o $@ $<

$(OUT)/libplugin.so: test/plugin.c $(OUT)/libnull-efa.so
	$(COMPILE) $(CHECKED) -shared -o $@ $< $(HERE) -lnull-efa -ldl

$(OUT)/libhook.so: test/hook.c | $(OUT)
	$(COMPILE) -shared -o $@ $< -ldl

$(OUT)/tests: $(wildcard test/*_test.c) test/main.c $(HARNESS) $(OUT)/libqpacer.so $(OUT)/libnull-rxe.so $(OUT)/libnull-efa.so
	$(COMPILE) $(CHECKED) -o $@ $(filter %.c,$^) $(HERE) -lqpacer -lnull-rxe -ldl

$(OUT)/loader: test/loader.c $(OUT)/libqpacer.so $(OUT)/libplugin.so
	$(COMPILE) $(CHECKED) -o $@ $< $(HERE) -lqpacer -ldl

$(OUT)/bench: test/bench.c $(HARNESS) $(OUT)/libqpacer.so $(OUT)/libnull-rxe.so
	$(COMPILE) $(CHECKED) -o $@ $(filter %.c,$^) $(HERE) -lqpacer -lnull-rxe -ldl

$(OUT)/app: test/app.c $(HARNESS) $(OUT)/libnull-rxe.so
	$(COMPILE) $(CHECKED) -o $@ $(filter %.c,$^) $(HERE) -lnull-rxe -ldl

# The stand-in is hardware to the sanitizers: it is under the calls that they watch, and is not built with them.
$(OUT)/libkernel.so: $(wildcard test/kernel/*.c) $(HEADERS) | $(OUT)/sys
	$(COMPILE) -Werror -fvisibility=hidden -shared -o $@ $(filter %.c,$^)

$(OUT)/sys: test/kernel/make-sysfs | $(OUT)
	$< $@
	touch $@

CARDS := test/common.c test/real/cards.c $(OUT)/libkernel.so $(OUT)/libqpacer.so
VERBS := -lkernel -libverbs -lmlx5 -lefa

$(OUT)/real-tests: $(wildcard test/real/*_test.c) test/main.c $(CARDS)
	$(COMPILE) $(CHECKED) -o $@ $(filter %.c,$^) $(HERE) -lqpacer $(VERBS)

$(OUT)/cost: test/real/cost.c $(CARDS)
	$(COMPILE) $(CHECKED) -o $@ $(filter %.c,$^) $(HERE) -lqpacer $(VERBS)

$(OUT)/program: test/real/program.c test/real/requests.c $(CARDS)
	$(COMPILE) $(CHECKED) -o $@ $(filter %.c,$^) $(HERE) $(VERBS)

$(OUT):
	mkdir -p $@
