"""Speaks a sentence into a WAV file, with a voice of Piper. It needs huggingface_hub.

python3 speak.py "The sky is blue." sky.wav
"""

import argparse
import json
import subprocess
import wave
from pathlib import Path

from huggingface_hub import hf_hub_download

import tenon

VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sentence", help="in English, which the program espeak-ng turns into phonemes")
parser.add_argument("output")
parser.add_argument("--ipa", action="store_true", help="the sentence is in phonemes already")
options = parser.parse_args()

config = json.loads(Path(hf_hub_download(VOICES, VOICE + ".json")).read_bytes())
phonemes = options.sentence
if not options.ipa:
    espeak = ["espeak-ng", "-q", "--ipa", "--stdin", "-v", config["espeak"]["voice"]]
    phonemes = subprocess.check_output(espeak, input=phonemes, encoding="utf-8")

# The voice takes a mark for the start, a blank after each phoneme, and a mark for the end.
table = config["phoneme_id_map"]
marks = "_".join(["^", *filter(table.get, " ".join(phonemes.split())), "$"])
ids = [number for mark in marks for number in table[mark]]
scales = [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]

voice = tenon.OnnxSession(hf_hub_download(VOICES, VOICE))
audio = voice(input=[ids], input_lengths=[len(ids)], scales=scales)["output"]

with wave.open(options.output, "wb") as file:
    file.setnchannels(1)
    file.setsampwidth(2)
    file.setframerate(config["audio"]["sample_rate"])
    file.writeframes((audio.clip(-1, 1) * 32767).astype("i16").numpy().tobytes())
