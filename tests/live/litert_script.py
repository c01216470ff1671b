"""A script as users write it for LiteRT. It runs on the real interpreter and on ours, and imports neither."""


def resize_and_sign(interpreter, batch, other_batch):
    source, sink = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
    interpreter.resize_tensor_input(source, batch.shape, strict=True)
    interpreter.allocate_tensors()
    interpreter.tensor(source)()[...] = batch
    interpreter.invoke()
    seen = [interpreter.get_input_details(), interpreter.tensor(sink)().copy(), interpreter.get_signature_list()]
    runner = interpreter.get_signature_runner()
    return [*seen, runner(features=other_batch), runner.get_input_details()]
