// What we tell the compiler about visibility, inlining and branches.
#pragma once

// The library exports only what is marked so.
#define EXPORT __attribute__((visibility("default")))

#define ALWAYS_INLINE static inline __attribute__((always_inline))
// These keep a function out of its caller, which then needs a smaller stack frame or none.
#define NEVER_INLINE __attribute__((noinline)) static
#define RARE __attribute__((cold, noinline)) static

// These keep the common case of a post in one straight line, since each jump costs about a nanosecond.
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
