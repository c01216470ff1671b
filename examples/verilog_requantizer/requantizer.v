// acc * multiplier * 2^(shift - 31) + zero_point in int8, under the rule "double".
module requantizer (
    input  wire signed [31:0] acc,
    input  wire signed [31:0] multiplier,
    input  wire signed [5:0]  shift,
    input  wire signed [7:0]  zero_point,
    output wire signed [7:0]  code
);
  wire [4:0] left = shift > 0 ? shift : 0;
  wire [4:0] right = shift > 0 ? 0 : -shift;

  // Every operand is signed: one unsigned operand would make the whole expression unsigned.
  wire signed [31:0] shifted = acc <<< left;
  wire signed [63:0] high = (shifted * multiplier + 64'sh4000_0000) >>> 31;

  // Ties go away from zero, so the magnitude is rounded.
  wire signed [63:0] half = (64'sd1 <<< right) >>> 1;
  wire signed [63:0] scaled = high < 0 ? -((half - high) >>> right) : (high + half) >>> right;

  wire signed [63:0] sum = scaled + zero_point;
  assign code = sum < -128 ? -8'sd128 : sum > 127 ? 8'sd127 : sum[7:0];
endmodule
