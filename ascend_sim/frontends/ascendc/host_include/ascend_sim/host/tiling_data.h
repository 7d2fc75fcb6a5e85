// BEGIN_TILING_DATA_DEF. The class has the layout that the kernel's structure gets, and can list its fields.
#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

namespace optiling {}
namespace AscendC {}

namespace ascend_sim {

struct TilingField {
    std::string type, name;
    size_t count;  // 0 unless it is an array
};
struct TilingClass {
    std::string file;
    void (*construct)();
    std::vector<TilingField> fields{};
};
struct TilingClasses {
    std::map<std::string, TilingClass> by_name;
    std::map<std::string, std::string> by_operator;  // the operator's type may end in _ and a tiling key
    std::string listing;                             // the class whose fields are being listed
    std::map<const void*, void*> mirrors;            // from SetDataPtr
};
inline TilingClasses& tiling_classes() {
    static TilingClasses classes;
    return classes;
}

template <typename T>
std::string name_in_kernel() {
    if constexpr (std::is_class_v<T>) {
        return T::ascend_sim_name;
    } else if constexpr (std::is_floating_point_v<T>) {
        return sizeof(T) == 4 ? "float" : "double";
    } else if constexpr (std::is_same_v<T, bool>) {
        return "bool";
    } else {
        return (std::is_signed_v<T> ? "int" : "uint") + std::to_string(8 * sizeof(T)) + "_t";
    }
}

template <typename T>
T tiling_field(const char* owner, const char* name, size_t count) {
    TilingClasses& classes = tiling_classes();
    if (classes.listing == owner) classes.by_name.at(owner).fields.push_back({name_in_kernel<T>(), name, count});
    return T();
}

template <typename Class>
bool add_tiling_class(const char* name, const char* file) {
    return tiling_classes().by_name.insert({name, {file, [] { Class(); }}}).second;
}

template <typename Class>
class TilingDef {
public:
    size_t GetDataSize() const { return sizeof(Class); }
    void SaveToBuffer(void* buffer, size_t capacity) const {
        if (capacity >= sizeof(Class)) memcpy(buffer, this, sizeof(Class));
    }
    void SetDataPtr(void* buffer) { tiling_classes().mirrors[this] = buffer; }

protected:
    void mirror_change(const void* field, size_t bytes) const {
        for (const auto& [owner, buffer] : tiling_classes().mirrors) {
            if (owner != this) continue;
            memcpy(static_cast<char*>(buffer) + (static_cast<const char*>(field) - static_cast<const char*>(owner)),
                   field, bytes);
        }
    }
};

}  // namespace ascend_sim

#define BEGIN_TILING_DATA_DEF(Class)                                 \
    class alignas(8) Class : public ::ascend_sim::TilingDef<Class> { \
    public:                                                          \
        static constexpr const char* ascend_sim_name = #Class;       \
        static inline const bool ascend_sim_is_added = ::ascend_sim::add_tiling_class<Class>(#Class, __FILE__);
#define TILING_DATA_FIELD_DEF(Type, name)                                                                           \
    void set_##name(Type ascend_sim_value) { name##_ = ascend_sim_value, mirror_change(&name##_, sizeof name##_); } \
    Type get_##name() const { return name##_; }                                                                     \
    Type name##_ = ::ascend_sim::tiling_field<Type>(ascend_sim_name, #name, 0);
#define TILING_DATA_FIELD_DEF_ARR(Type, count, name)         \
    void set_##name(const Type* ascend_sim_values) {         \
        memmove(name##_, ascend_sim_values, sizeof name##_); \
        mirror_change(name##_, sizeof name##_);              \
    }                                                        \
    Type* get_##name() { return name##_; }                   \
    Type name##_[count] = {::ascend_sim::tiling_field<Type>(ascend_sim_name, #name, count)};
#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) \
    Type name = ::ascend_sim::tiling_field<Type>(ascend_sim_name, #name, 0);
#define END_TILING_DATA_DEF \
    }                       \
    ;
#define REGISTER_TILING_DATA_CLASS(type, Class)               \
    static const bool ascend_sim_tiling_of_##type##_##Class = \
        ::ascend_sim::tiling_classes().by_operator.insert({#type, Class::ascend_sim_name}).second;
