// printf is declared with the rest of Ascend C.
#include "../../kernel_operator.h"
