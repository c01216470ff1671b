/* The model, written from vectors/steps.txt. Every number comes from vectors.h. */
#include <stdio.h>

#include "vectors.h"

typedef struct {
    int height, width, channels;
} Image;

typedef struct {
    int height, width, stride_height, stride_width, pad_top, pad_left;
} Window;

typedef struct {
    const int8_t *weights;
    const int32_t *folded_bias, *multiplier, *shift;
    int input_zero_point, zero_point, low, high;
} Layer;

#define IMAGE(P) (Image){P##_HEIGHT, P##_WIDTH, P##_CHANNELS}
#define WINDOW(P) \
    (Window){P##_WINDOW_HEIGHT, P##_WINDOW_WIDTH, P##_STRIDE_HEIGHT, P##_STRIDE_WIDTH, P##_PAD_TOP, P##_PAD_LEFT}
#define LAYER(p, P)                                                                          \
    (Layer){p##_weights, p##_folded_bias, p##_output_multiplier, p##_output_shift,           \
            P##_ACC_INPUT_ZERO_POINT, P##_OUTPUT_ZERO_POINT, P##_OUTPUT_LOW, P##_OUTPUT_HIGH}

/* The rule "double". This model's shifts are all to the right. */
static int8_t requantize(int32_t acc, Layer layer, int c) {
    int64_t high = ((int64_t)acc * layer.multiplier[c] + (1 << 30)) >> 31;
    int places = -layer.shift[c];
    int64_t half = (INT64_C(1) << places) >> 1;
    int64_t code = (high >= 0 ? (high + half) >> places : -((half - high) >> places)) + layer.zero_point;
    return (int8_t)(code < layer.low ? layer.low : code > layer.high ? layer.high : code);
}

static void convolve(const int8_t *x, Image in, int8_t *y, Image out, Window window, Layer layer) {
    const int border = 0;
    for (int row = 0; row < out.height; row++)
        for (int col = 0; col < out.width; col++)
            for (int c = 0; c < out.channels; c++) {
                const int8_t *weight = layer.weights + c * window.height * window.width * in.channels;
                int32_t acc = layer.folded_bias[c];
                for (int i = 0; i < window.height; i++)
                    for (int j = 0; j < window.width; j++) {
                        int u = row * window.stride_height + i - window.pad_top;
                        int v = col * window.stride_width + j - window.pad_left;
                        int is_inside = u >= 0 && u < in.height && v >= 0 && v < in.width;
                        for (int k = 0; k < in.channels; k++)
                            acc += *weight++ * (is_inside ? x[(u * in.width + v) * in.channels + k] : border);
                    }
                *y++ = requantize(acc, layer, c);
            }
}

static void max_pool(const int8_t *x, Image in, int8_t *y, Image out, Window window) {
    for (int row = 0; row < out.height; row++)
        for (int col = 0; col < out.width; col++)
            for (int c = 0; c < out.channels; c++) {
                int8_t largest = INT8_MIN;
                for (int u = row * window.stride_height; u < row * window.stride_height + window.height; u++)
                    for (int v = col * window.stride_width; v < col * window.stride_width + window.width; v++)
                        if (x[(u * in.width + v) * in.channels + c] > largest)
                            largest = x[(u * in.width + v) * in.channels + c];
                *y++ = largest;
            }
}

static void dense(const int8_t *x, int depth, int8_t *y, int units, Layer layer) {
    for (int c = 0; c < units; c++) {
        int32_t acc = layer.folded_bias[c];
        for (int k = 0; k < depth; k++) acc += layer.weights[c * depth + k] * x[k];
        y[c] = requantize(acc, layer, c);
    }
}

static void print(const char *label, const int8_t *values, int count) {
    printf("%s:", label);
    for (int i = 0; i < count; i++) printf(" %d", values[i]);
    printf("\r\n");
}

int main(void) {
    static int8_t conv1[TENSOR3_SIZE / MODEL_INVOCATIONS], pool[TENSOR4_SIZE / MODEL_INVOCATIONS];
    static int8_t conv2[TENSOR7_SIZE / MODEL_INVOCATIONS], scores[OUTPUT0_SIZE / MODEL_INVOCATIONS];
    printf("board ready\r\n");
    for (int n = 0; n < MODEL_INVOCATIONS; n++) {
        const int8_t *image = input0 + n * (INPUT0_SIZE / MODEL_INVOCATIONS);
        convolve(image, IMAGE(OPERATOR0_INPUT), conv1, IMAGE(OPERATOR0_OUTPUT), WINDOW(OPERATOR0),
                 LAYER(operator0, OPERATOR0));
        max_pool(conv1, IMAGE(OPERATOR1_INPUT), pool, IMAGE(OPERATOR1_OUTPUT), WINDOW(OPERATOR1));
        convolve(pool, IMAGE(OPERATOR2_INPUT), conv2, IMAGE(OPERATOR2_OUTPUT), WINDOW(OPERATOR2),
                 LAYER(operator2, OPERATOR2));
        dense(conv2, OPERATOR3_INPUT_DEPTH, scores, OPERATOR3_OUTPUT_DEPTH, LAYER(operator3, OPERATOR3));
        print("conv1", conv1, sizeof conv1);
        print("pool", pool, sizeof pool);
        print("conv2", conv2, sizeof conv2);
        print("scores", scores, sizeof scores);
    }
    return 0;
}
