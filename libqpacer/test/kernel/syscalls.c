// Stands in for the C library's system calls. Those that are not for an RDMA device go to the real kernel.
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel.h"

#define DEVICES "/dev/infiniband/"
// make-sysfs gives each device the numbers of this one, since libibverbs checks them.
#define SUBSTITUTE "/dev/zero"

enum { MAX_FILES = 1024 };

// In the order of make-sysfs.
static const struct driver *const drivers[] = {&mlx5_driver, &efa_driver, &bnxt_re_driver};

static struct context contexts[MAX_FILES];

static struct context *context_of(int fd)
{
	return fd >= 0 && fd < MAX_FILES && contexts[fd].driver ? &contexts[fd] : NULL;
}

static const struct driver *driver_at(const char *path)
{
	const char prefix[] = DEVICES "uverbs";
	if (strncmp(path, prefix, strlen(prefix)) != 0)
		return NULL;
	unsigned number = (unsigned)(path[strlen(prefix)] - '0');
	return number < sizeof(drivers) / sizeof(void *) ? drivers[number] : NULL;
}

static int fail_with(int error)
{
	errno = error;
	return -1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// With no netlink, libibverbs looks for devices in sysfs, and finds none of the machine's own.
EXPORT int socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA)
		return fail_with(EPROTONOSUPPORT);
	return (int)syscall(SYS_socket, domain, type, protocol);
}

// perftest's server would listen on every address. Nothing outside the machine has any business with it.
EXPORT int bind(int fd, __CONST_SOCKADDR_ARG argument, socklen_t size)
{
	const struct sockaddr *address = argument.__sockaddr__;
	struct sockaddr_in loopback;
	if (address->sa_family == AF_INET) {
		loopback = *argument.__sockaddr_in__;
		loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		address = (struct sockaddr *)&loopback;
	}
	return (int)syscall(SYS_bind, fd, address, size);
}

EXPORT int stat(const char *path, struct stat *status)
{
	return (int)syscall(SYS_newfstatat, AT_FDCWD, driver_at(path) ? SUBSTITUTE : path, status, 0);
}

// What stat is called in a program that was built for glibc 2.32 or older.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __xstat(int version, const char *path, struct stat *status);
EXPORT int __xstat(int version, const char *path, struct stat *status)
{
	(void)version;
	return (int)syscall(SYS_newfstatat, AT_FDCWD, driver_at(path) ? SUBSTITUTE : path, status, 0);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

EXPORT int open(const char *path, int flags, ...)
{
	va_list arguments;
	va_start(arguments, flags);
	mode_t mode = va_arg(arguments, mode_t); // NOLINT(clang-analyzer-valist.Uninitialized): it is started above
	va_end(arguments);

	const struct driver *driver = driver_at(path);
	int fd = (int)syscall(SYS_openat, AT_FDCWD, driver ? SUBSTITUTE : path, flags, mode);
	if (!driver || fd < 0)
		return fd;
	if (fd >= MAX_FILES)
		abort();
	contexts[fd] = (struct context){.driver = driver};
	if (getenv("STAND_IN_RUNS"))
		start_card_thread();
	return fd;
}

EXPORT int close(int fd)
{
	struct context *context = context_of(fd);
	if (context) {
		pthread_mutex_lock(&kernel_mutex);
		for (uint32_t i = 0; i < queue_pairs_used; i++)
			if (queue_pairs[i].context == context)
				queue_pairs[i].context = NULL;
		context->driver = NULL;
		pthread_mutex_unlock(&kernel_mutex);
	}
	return (int)syscall(SYS_close, fd);
}

// A card's memory is plain memory here.
EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	struct context *context = context_of(fd);
	if (!context)
		return pointer_of(syscall(SYS_mmap, address, length, protection, flags, fd, offset));

	void *memory =
	    pointer_of(syscall(SYS_mmap, address, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	if (memory != MAP_FAILED) {
		pthread_mutex_lock(&kernel_mutex);
		context->driver->mapped(context, (uint64_t)offset, memory);
		pthread_mutex_unlock(&kernel_mutex);
	}
	return memory;
}

// libibverbs writes a command when the kernel does not know it as an ioctl.
EXPORT int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	va_start(arguments, request);
	void *argument = va_arg(arguments, void *); // NOLINT(clang-analyzer-valist.Uninitialized): it is started above
	va_end(arguments);

	struct context *context = context_of(fd);
	if (!context)
		return (int)syscall(SYS_ioctl, fd, request, argument);
	pthread_mutex_lock(&kernel_mutex);
	int error = context->driver->ioctl ? context->driver->ioctl(argument) : EPROTONOSUPPORT;
	pthread_mutex_unlock(&kernel_mutex);
	return error ? fail_with(error) : 0;
}

EXPORT ssize_t write(int fd, const void *bytes, size_t size)
{
	struct context *context = context_of(fd);
	if (!context)
		return syscall(SYS_write, fd, bytes, size);
	pthread_mutex_lock(&kernel_mutex);
	int error = uverbs_command(context, bytes);
	pthread_mutex_unlock(&kernel_mutex);
	return error ? fail_with(error) : (ssize_t)size;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
