// What the precompiled header of operators' host code holds.
#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <functional>
#include <iostream>
#include <list>
#include <mutex>
#include <numeric>
#include <set>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "definitions.h"
#include "secure_strings.h"
#include "tiling_data.h"

// The vendor's headers leave these visible, and host code counts on it.
using std::map, std::string, std::vector;
