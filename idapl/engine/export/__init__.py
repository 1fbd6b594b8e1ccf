"""Writes a model as one ONNX file. Importing this takes the extra `onnx`."""

from idapl.backbone.optional import import_extra

for _library in ("onnx", "onnxruntime", "onnxscript"):
    import_extra(_library, "onnx", "Exporting")
