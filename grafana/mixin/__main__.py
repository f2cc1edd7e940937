from mixin.files import FOLDER, generated

for name, text in generated().items():
    (FOLDER / name).write_text(text)
