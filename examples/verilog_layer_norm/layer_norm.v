// QSYMM16 layer normalization of one row, written from vectors/steps.txt. It is behavioural: one block, no clock.
// Each port holds a value for each column, the first in its lowest bits.
module layer_norm #(parameter WIDTH = 20) (
    input  wire [16*WIDTH-1:0] x,
    input  wire [16*WIDTH-1:0] weight,
    input  wire [32*WIDTH-1:0] bias,
    input  wire signed [31:0]  multiplier,
    input  wire signed [31:0]  shift,
    input  wire signed [31:0]  variance_guard,
    output reg  signed [25:0]  mean,
    output reg  signed [31:0]  variance,
    output reg  [18*WIDTH-1:0] normalized,
    output reg  [16*WIDTH-1:0] y
);
  function signed [63:0] high_mul(input signed [63:0] a, input signed [63:0] b);
    high_mul = (a * b + 64'sh4000_0000) >>> 31;
  endfunction

  function signed [63:0] shift_away(input signed [63:0] v, input integer n);
    shift_away = v >= 0 ? (v + (64'sd1 <<< n >>> 1)) >>> n : -(((64'sd1 <<< n >>> 1) - v) >>> n);
  endfunction

  function signed [63:0] saturate(input signed [63:0] v, input integer bits);
    saturate = v < -(64'sd1 <<< bits - 1) ? -(64'sd1 <<< bits - 1) : v >= 64'sd1 <<< bits - 1 ? (64'sd1 <<< bits - 1) - 1 : v;
  endfunction

  function signed [63:0] rescale(input signed [63:0] v, input signed [63:0] m, input integer n);
    rescale = n > 0 ? high_mul(v <<< n, m) : shift_away(high_mul(v, m), -n);
  endfunction

  function integer bit_length(input signed [63:0] v);
    for (bit_length = 0; v >>> bit_length != 0; bit_length = bit_length + 1);
  endfunction

  reg signed [63:0] code, sum, squares, spread, half, root, root_multiplier, value;
  integer c, pairs, root_shift;

  always @(x, weight, bias, multiplier, shift, variance_guard) begin
    sum = 0;
    squares = 0;
    for (c = 0; c < WIDTH; c = c + 1) begin
      code = $signed(x[16*c+:16]);
      sum = sum + code;
      squares = squares + code * code;
    end
    mean = 1024 * sum / WIDTH;
    spread = (squares * (2 ** 20 / WIDTH) - mean * mean) / 2 ** 20;
    variance = spread >= 1 ? spread : variance_guard;

    pairs = (29 - bit_length(variance)) >>> 1;
    half = shift_away((pairs >= 0 ? variance <<< 2 * pairs : variance >>> -2 * pairs) >>> 1, 1);
    root = 2 ** 28;
    repeat (5) begin
      value = saturate(high_mul(high_mul(root, root), root) <<< 6, 32);
      root = saturate((high_mul(3 <<< 27, root) - high_mul(half, value)) <<< 3, 32);
    end
    root_multiplier = variance > 1 ? high_mul(root, 1518500250) <<< (pairs > 11 ? pairs - 11 : 0) : 64'sh7fff_ffff;
    root_shift = variance > 1 && pairs < 11 ? pairs - 11 : 0;

    for (c = 0; c < WIDTH; c = c + 1) begin
      code = $signed(x[16*c+:16]);
      value = high_mul(1024 * code - mean, root_multiplier);
      value = value >>> -root_shift;
      normalized[18*c+:18] = value;
      value = shift_away(value * $signed(weight[16*c+:16]) + $signed(bias[32*c+:32]), 10);
      y[16*c+:16] = saturate(rescale(value, multiplier, shift), 16);
    end
  end
endmodule
