/* What the generated libraries use of the core. */
#include <stdbool.h>
#include <stdint.h>

/* One argument or result. The members are named by their codes in Python's struct module. */
typedef union {
    uint64_t Q;
    int64_t q;
    double d;
} Slot;

enum { RESULT, CALLER, THREAD, FIRST_ARGUMENT };

/* Leaves slots[RESULT] as it is if the call cannot be served, so it must start as a failure. */
void ascend_sim_call(const char *key, void *caller, Slot *slots);
/* Whether the calling thread has been in that function. A wait counts on the help of such threads. */
bool ascend_sim_knows_thread(void);

void *ascend_sim_tensor_table(void);
/* Each serves its call, or changes nothing and gives false. */
bool ascend_sim_create_tensor(Slot *slots);
bool ascend_sim_destroy_tensor(Slot *slots);

float ascend_sim_from_half(uint16_t half);
uint16_t ascend_sim_to_half(float value);
