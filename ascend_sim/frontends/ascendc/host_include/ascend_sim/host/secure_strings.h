// The bounded memory and string functions of securec.h.
#pragma once

#include <cstdio>
#include <cstring>

using errno_t = int;
#define EOK 0

inline errno_t memcpy_s(void* target, size_t room, const void* source, size_t bytes) {
    if (!target || !source || bytes > room) return 34;
    memmove(target, source, bytes);
    return EOK;
}
inline errno_t memset_s(void* target, size_t room, int value, size_t bytes) {
    if (target) memset(target, value, bytes < room ? bytes : room);
    return target && bytes <= room ? EOK : 34;
}
inline errno_t strcpy_s(char* target, size_t room, const char* source) {
    return memcpy_s(target, room, source, strlen(source) + 1);
}
inline errno_t strcat_s(char* target, size_t room, const char* source) {
    return strcpy_s(target + strlen(target), room - strlen(target), source);
}
#define sprintf_s snprintf
