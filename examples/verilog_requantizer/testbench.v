// Feeds qarith's vectors to the requantizer, and writes its results to results.hex.
module testbench;
  `include "vectors/vectors.vh"

  reg [31:0] acc[0:ACC_SIZE-1], multiplier[0:ACC_SIZE-1], shift[0:ACC_SIZE-1], zero_point[0:ACC_SIZE-1];
  wire [7:0] code;
  integer i, results;

  requantizer unit (acc[i], multiplier[i], shift[i][5:0], zero_point[i][7:0], code);

  initial begin
    $readmemh("vectors/acc.hex", acc);
    $readmemh("vectors/multiplier.hex", multiplier);
    $readmemh("vectors/shift.hex", shift);
    $readmemh("vectors/zero_point.hex", zero_point);
    results = $fopen("results.hex");
    for (i = 0; i < ACC_SIZE; i = i + 1) #1 $fdisplay(results, "%h", code);
    $fclose(results);
  end
endmodule
