// What the precompiled header holds. Every file that bisheng builds starts with it.
#include <kernel_operator.h>
