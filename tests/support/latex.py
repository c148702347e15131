"""Compiling a paper's table and diagram as its author would."""

import subprocess

from oneread.platform.disk import write_files
from tests.support.lab import program

DOCUMENT = r"""\documentclass{article}
\usepackage{booktabs, graphicx}
\begin{document}
\input{table}
\includegraphics{critical-difference}
\end{document}
"""


def compiled(files, folder):
    write_files(folder, files | {"main.tex": DOCUMENT.encode()})
    command = [program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "main.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return folder / "main.pdf"
