"""Run the tutorial and the page on pictures. Renew their images, their printed output and the notebook.

Usage: python docs/scripts/pictures.py
"""

import contextlib
import io
import re
import runpy
import tempfile
from pathlib import Path

import matplotlib
import nbformat
from PIL import Image

DOCS = Path(__file__).resolve().parent.parent
NOTEBOOK = DOCS.parent / "examples" / "tutorial.ipynb"
BLOCK = re.compile(r"```python\n(.*?)```\n(\n```text\n.*?```\n)?", re.DOTALL)  # code, then what it prints
IMAGE = re.compile(r"!\[.*\]\(images/(.*)\)\n")


def run(page, folder):
    """The page with the output of its blocks renewed. Their pictures are left in `folder`."""
    script = Path(folder, "page.py")  # a real file, since pictures take their names from the source
    script.write_text("print(end='\\0')\n".join(code for code, _ in BLOCK.findall(page)), encoding="utf-8")
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(script))
    outputs = iter(printed.getvalue().split("\0"))

    def renewed(block):
        output = next(outputs)
        return f"```python\n{block[1]}```\n" + (f"\n```text\n{output}```\n" if output else "")

    return BLOCK.sub(renewed, page)


def notebook(page):
    """The page as cells, in which pictures are shown and not saved."""
    page = page.replace(" The same text is a notebook, `examples/tutorial.ipynb`.", "")
    parts = BLOCK.split(re.sub(r"\]\((\w+\.md)\)", r"](../docs/\1)", IMAGE.sub("", page)))
    cells = []
    for k, part in enumerate(parts):
        if k % 3 == 0 and part.strip():
            cells.append(nbformat.v4.new_markdown_cell(part.strip(), id=f"text-{k // 3}"))
        elif k % 3 == 1:
            code = re.sub(r"figure\.savefig\(.*\)", "plt.show()", part.strip())
            code = re.sub(r'\.save(fig)?\("\w+\.png"\)', "", code).replace("print(lesson)", "lesson")
            cells.append(nbformat.v4.new_code_cell(code, id=f"code-{k // 3}"))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


def main():
    matplotlib.use("Agg")
    for path in (DOCS / "tutorial.md", DOCS / "pictures.md"):
        with tempfile.TemporaryDirectory() as folder:
            page = run(path.read_text(encoding="utf-8"), folder)
            for name in IMAGE.findall(page):
                with Image.open(Path(folder, name)) as image:  # a palette takes a third of the bytes
                    small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
                    small.save(DOCS / "images" / name, optimize=True)
        path.write_text(page, encoding="utf-8")
    nbformat.write(notebook((DOCS / "tutorial.md").read_text(encoding="utf-8")), NOTEBOOK)


if __name__ == "__main__":
    main()
