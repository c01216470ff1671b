// Feeds each row of qarith's vectors to the unit, and writes its output and three of its stages to results/.
module testbench;
  `include "vectors/vectors.vh"
  `include "vectors/memories.vh"

  localparam WIDTH = WEIGHT_SIZE / CASE_COUNT, ROWS = X_SIZE / WIDTH / CASE_COUNT;

  integer turn, row, c, means, variances, normals, outputs;
  reg [16*WIDTH-1:0] x, weight;
  reg [32*WIDTH-1:0] bias;
  wire [25:0] mean;
  wire [31:0] variance;
  wire [18*WIDTH-1:0] normalized;
  wire [16*WIDTH-1:0] y;

  layer_norm #(WIDTH) unit (
      x, weight, bias, output_multiplier_mem[turn], output_shift_mem[turn], output_variance_guard_mem[turn],
      mean, variance, normalized, y
  );

  initial begin
    means = $fopen("results/stage_mean.hex");
    variances = $fopen("results/stage_variance.hex");
    normals = $fopen("results/stage_normalized.hex");
    outputs = $fopen("results/output.hex");
    #1 for (turn = 0; turn < CASE_COUNT; turn = turn + 1)
      for (row = 0; row < ROWS; row = row + 1) begin
        for (c = 0; c < WIDTH; c = c + 1) begin
          x[16*c+:16] = x_mem[x_start_mem[turn]+row*WIDTH+c];
          weight[16*c+:16] = weight_mem[turn*WIDTH+c];
          bias[32*c+:32] = bias_mem[turn*WIDTH+c];
        end
        #1 $fdisplay(means, "%h", mean);
        $fdisplay(variances, "%h", variance);
        for (c = 0; c < WIDTH; c = c + 1) begin
          $fdisplay(normals, "%h", normalized[18*c+:18]);
          $fdisplay(outputs, "%h", y[16*c+:16]);
        end
      end
  end
endmodule
