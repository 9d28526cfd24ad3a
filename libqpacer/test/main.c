// Runs each test whose name contains an argument, or all of them.
#include <sys/wait.h>

#include "common.h"

static struct {
	const char *name;
	void (*run)(void);
} tests[128];
static size_t count;

void add_test(const char *name, void (*run)(void))
{
	CHECK(count < sizeof(tests) / sizeof(*tests));
	tests[count].name = name;
	tests[count++].run = run;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizer's name
const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
	return "halt_on_error=1 die_after_fork=0 atexit_sleep_ms=0 report_thread_leaks=0";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

int main(int argc, char **argv)
{
	use_own_socket(argv);
	int ran = 0, failures = 0;
	for (size_t i = 0; i < count; i++) {
		bool chosen = argc == 1;
		for (int arg = 1; arg < argc; arg++)
			chosen = chosen || strstr(tests[i].name, argv[arg]);
		if (!chosen)
			continue;
		pid_t child = fork();
		if (!child) {
			alarm(120);
			tests[i].run();
			exit(0);
		}
		int status = -1;
		waitpid(child, &status, 0);
		ran++;
		if (status) {
			fprintf(stderr, "FAIL %s (status %#x)\n", tests[i].name, status);
			failures++;
		}
	}
	remove_own_socket();
	printf("%d of %d tests passed\n", ran - failures, ran);
	return failures || !ran;
}
