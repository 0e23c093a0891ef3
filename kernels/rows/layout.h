/* What the row kernels share with their planner and with the CPU backend. Plain C. */
#ifndef SMF_KERNELS_ROWS_LAYOUT_H
#define SMF_KERNELS_ROWS_LAYOUT_H

enum {
    SMF_ROWS_CHUNK_BYTES = 16,
    SMF_ROWS_HELD_CHUNKS = 2, /* that a thread keeps in registers between the passes over a row */
};

/* Quantisation: the largest fp8 value, and the least scale, whose reciprocal is still finite. */
#define SMF_FP8_LARGEST 448.0F
#define SMF_LEAST_SCALE 0x1p-126F

/* GELU's tanh form is x * sigmoid(x * (LINEAR + CUBIC * x^2)): 2 sqrt(2 / pi) times 1 and 0.044715. */
#define SMF_GELU_LINEAR 1.5957691216057308
#define SMF_GELU_CUBIC 0.07135481627260025

/* gpt-oss's gate is x * sigmoid(x * SLOPE). */
#define SMF_SWIGLU_OAI_SLOPE 1.702

/* The normal distribution's tail beyond |x| is exp(-x^2 / 2) * t * P(t), with t = 1 / (1 + STEP * |x|).
 * P, highest power first, is a least-squares fit for |x| up to 13.5, with a relative error under 2^-22. */
#define SMF_NORMAL_TAIL_STEP 0.25F
#define SMF_NORMAL_TAIL_POLYNOMIAL                                                                           \
    {                                                                                                        \
        0.0267460998F, -0.157768235F, 0.306355804F, -0.21749939F, 0.209880188F, 0.0294433031F, 0.104648829F, \
            0.0983881429F, 0.099805221F                                                                      \
    }

#endif
