"""data2vec audio, whose code lies among fairseq's examples."""

from hubport.reference.workers import devices
from hubport.reference.workers.fairseq import setup
from hubport.reference.workers.fairseq.speech import SpeechModel
from hubport.reference.workers.kit import serve
from hubport.reference.workers.wire import SpeechRequest


def load(request: SpeechRequest) -> SpeechModel:
    setup.import_example("data2vec", "data2vec_audio", request.get("user_dir"))
    return SpeechModel(request)


if __name__ == "__main__":
    serve(devices.on_device(load))
