/* What the routing kernel shares with its planner and with the CPU backend. Plain C. */
#ifndef SMF_KERNELS_ROUTING_LAYOUT_H
#define SMF_KERNELS_ROUTING_LAYOUT_H

enum {
    SMF_ROUTING_MAX_EXPERTS = 1024,
    SMF_ROUTING_MAX_CHOICES = 32, /* a lane keeps one choice, and one group's score */
    SMF_ROUTING_MAX_GROUPS = 32,
    SMF_ROUTING_WARPS = 4,
    SMF_ROUTING_BLOCKS_PER_SM = 3,
};

/* Joins the sum that weights are divided by, as in DeepSeek V3, so that scores of 0 give weights of 0. */
#define SMF_ROUTING_LEAST_SUM 1e-20F

#endif
