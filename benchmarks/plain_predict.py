"""What one would write with open_clip alone: MODEL FOLDER CLASS..."""

import sys
from pathlib import Path

import open_clip
import torch
from PIL import Image

model_name, folder, *classes = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
model, _, preprocess = open_clip.create_model_and_transforms(model_name, device=device)
tokens = open_clip.get_tokenizer(model_name)([f"a photo of a {name}." for name in classes])
files = sorted(Path(folder).rglob("*.jpg"))
with torch.inference_mode():
    texts = model.eval().encode_text(tokens.to(device), normalize=True)
    for start in range(0, len(files), 32):
        batch = files[start : start + 32]
        pixels = torch.stack([preprocess(Image.open(file)) for file in batch]).to(device)
        scores = model.encode_image(pixels, normalize=True) @ texts.T
        for file, label in zip(batch, scores.argmax(1), strict=True):
            print(file, classes[label])
