"""The int8 values -1, 5, -128, 127, 0, 42 as people hold them, by file name."""

from pathlib import Path

DATA = Path(__file__).with_name("data")
VALUES = [-1, 5, -128, 127, 0, 42]

SAMPLES = {
    "plain.csv": "-1,5,-128\n127,0,42\n",
    "column.csv": "layer 3 output\n\n-1\n5\n-128\n\n127\n0\n42",
    "excel.CSV": '\ufeffRun 7;;\r\n;;\r\nc0;c1;c2\r\n"-1";5;-128\r\n;;\r\n127;0;42\r\n',
    "title_with_a_number.csv": "run,7\n-1,5,-128,\n127,0,42,\n",
    "tabs.tsv": "a\tb\tc\n\u22121\t5\t-128\n127\t0\t42\n",
    "savetxt.csv": "# 2 rows\n-1.000e+00 5.000e+00 -1.280e+02\n1.270e+02 0.000e+00 4.200e+01\n",
    "pandas.csv": ",0,1,2\n0,-1,5,-128\n1,127,0,42\n",
    "indexed.csv": "Index,Value\n1,-1\n2,5\n3,-128\n4,127\n5,0\n6,42\n",
    "index_last.csv": "a,b,c,idx\n-1,5,-128,0.0\n127,0,42,1.0\n",
    "table.txt": "i value\n" + "".join(f"{i} {x}\n" for i, x in enumerate(VALUES)),
    "noise.log": "\0\ufffdboot v2\n10:22 -1 5 -128\n10:23 127 0 42\n",
    "logcat.log": "01-02 10:00:00.123  1234  1240 I nn: -1 5 -128 127 0 42\n",
    "result.json": '{"output": [[-1, 5, -128], [127, 0, 42]], "scale": 0.5}',
    "program.c": "int y[] = {-1, 5, -128, 127, 0, 42};\nint f(int a[]) { if (y[0]) { return 1; } }\n",
    "labelled.csv": "row1,-1,5,-128\nrow2,127,0,42\n",
    "patterns.csv": "0xFF,0x05,0x80,0x7f,0x0,0x2A\n",
    "decimal.h": "#include <stdint.h>\n// 6 values\nint8_t out_2[2][3] = {{-1, 5, /* 9, */ -128},\n{127, 0, 42,}};",
    "macros.c": (
        "#define ROWS 2\n#define N (ROWS * 3)\n#define LOW (-127 - 1)\n"
        "static const q7_t x[N] __attribute__((aligned(16))) =\n{(int8_t)0xFF, 5u, LOW, INT8_MAX, 0L, 052};\n"
    ),
    "array.cpp": "std::array<int8_t, 6> x{{-1, +5, -0x80, INT8_C(127), 0b0, 42}};",
    "define.h": "#define OUT_1 { -1, 5, -128, \\\n 127, 0, 42 }\n",
    "bare.inc": "  0xff, 0x05, 0x80,\n  0x7f, 0x00, 0x2a\n",
    "xxd_i.txt": "unsigned char y_bin[] = {\n  0xff, 0x05, 0x80, 0x7f, 0x00, 0x2a\n};\nunsigned int y_bin_len = 6;\n",
    "words.hex": "// 6 words\n@10\nFF 05 /* 11\n22 */ 8_0\n@13 7f // 33\n0x00\n2a\n",
    "words.txt": "ff\n05\n80\n7f\n00\n2a\n",
    "widened.mem": "ffffffff 5 ffffff80 7f 0 2a",
    "esp_buffer.hex": "I (310) nn: ff 05 80\nI (320) nn: 7f 00 2a\n",
    "xxd.txt": "$ xxd y.bin\n00000000: ff05 807f  ....\n00000004: 002a       .*\n",
    "hexdump.log": "00000000  ff 05 80 7f 00 2a                                 |.....*|\n00000006\n",
    "plain.xxd": "ff05807f\n002a\n",
    "numpy.txt": "(2, 3)\n[[  -1    5 -128]\n\n [ 127    0   42]]\n",
    "repr.txt": ">>> y[0]\narray([[  -1,    5, -128],\n       [ 127,    0,   42]],\n  shape=(2, 3), dtype=int8)\n",
    "torch.txt": "torch.Size([2, 3])\ntensor([-1, 5, -128, 127, 0, 42], device='cuda:0', dtype=torch.int8)\n",
    "tensorflow.txt": "tf.Tensor([  -1    5 -128  127    0   42], shape=(6,), dtype=int8)\n",
    "scalars.txt": "[np.int8(-1), np.int8(5), np.int8(-128), np.int8(127), np.int8(0), np.int8(42)]",
    "short_scalars.txt": "[np.int8(-1), np.int8(5), np.int8(-128)]\n[np.int8(127), np.int8(0), np.int8(42)]",
    "numbered_title.csv": "y1\n-1\n5\n-128\n127\n0\n42\n",
    "esp.log": (
        "ets Jun  8 2016 00:22:57\nrst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)\n"
        "\x1b[0;32mI (301) main: Free heap: 281234\x1b[0m\n\x1b[0;32mI (312) nn1: output 0: -1 5 -128\x1b[0m\r\n"
        "\x1b[0;32mI (315) nn1: output 3: 127 0 42\x1b[0m\nI (320) main: Invoke took 12 ms\n"
    ),
    "zephyr.log": (
        "*** Booting Zephyr OS build v3.5.0 ***\n"
        "[00:00:01.234,567] <inf> app: -1, 5, -128,\n[00:00:01.240,000] <inf> app: 127, 0, 42\n"
    ),
    "arduino.txt": "12:34:56.700 -> Starting...\n" + "".join(f"12:34:56.789 -> {value}\n" for value in VALUES),
    "uptime.log": "[    1.234567] -1 5 -128\n[    1.300000] 127 0 42\n",
    "logging.log": "2024-05-01 10:00:00,123 - run2 - INFO - y = [-1, 5, -128, 127, 0, 42]\n",
    "subscripts.txt": "n = 6\n" + "".join(f"out[{i}] = {x} (0x{x & 255:02x})\n" for i, x in enumerate(VALUES)),
    "one_line.txt": " ".join(f"y[{i // 3}][{i % 3}]={x}," for i, x in enumerate(VALUES)),
    "heading.txt": "Output tensor 0 (6 values):\n-1 5 -128\n127 0 42\nDone in 3 ms\n",
    "no_colon.txt": "layer 2 output -1 5 -128 127 0 42\n",
    "bracketed.out": "tensor 0 [-1, 5, -128, 127, 0, 42] 6 values\n",
    "broken.txt": "out: [-1, 5, -\n128, 12\n7, 0, 42]\n",
    "modelsim.log": "# run 100ns\n# y=-1\n# y=5\n# y=-128\n# y=127\n# y=0\n# y=42\n",
    "steps.txt": "step=1 out: -1 5 -128\ntime: 40\nstep=2 out: 127 0 42\ntime: 41\n",
}
