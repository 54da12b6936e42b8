"""Which of some sentences are alike, by MiniLM. It needs huggingface_hub and tokenizers."""

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tenon

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = ["A cat sleeps on the sofa.", "A kitten is napping.", "Interest rates rose in May."]

tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.enable_padding()
encoded = tokenizer.encode_batch(SENTENCES)
mask = tenon.array([each.attention_mask for each in encoded], "i64")

encoder = tenon.OnnxSession(hf_hub_download(MODEL, "onnx/model.onnx"))
states = encoder(
    input_ids=[each.ids for each in encoded], attention_mask=mask, token_type_ids=mask * 0
)["last_hidden_state"]

sums = (states * mask[..., None].astype("f32")).sum(1)
embeddings = sums * tenon.rsqrt((sums * sums).sum(1, keepdims=True))
for sentence, likeness in zip(SENTENCES, (embeddings @ embeddings[0]).tolist(), strict=True):
    print(f"{likeness:5.2f}  {sentence}")
