"""Additions to `calc`: a generator of its own, which writes a source for each term of the sum, and a command that
imports the result. That command is written first, so that the order of the tables cannot be what makes them work."""

GENERATOR_TABLES = """
if.true.sources = ["{{ dirs.generated }}/terms/*.c"]

[[tool.xbuild.command]]
uses = ["calc._core"]
run = [
    "{{ python.executable }}", "-c",
    "import calc, calc.about, sys; open(sys.argv[1], 'w').write(f'{calc.answer()} of {calc.about.VERSION}')",
    "{{ dirs.generated }}/seen.txt",
]
outputs = ["{{ dirs.generated }}/seen.txt"]

[[tool.xbuild.command]]
uses = ["make-terms"]
run = ["make-terms", "{{ dirs.generated }}/terms"]
outputs = ["{{ dirs.generated }}/terms/"]

[[tool.xbuild.executable]]
name = "make-terms"
sources = ["tools/make_terms.c"]
uses = ["scale"]
ship = false

[[tool.xbuild.library]]
name = "scale"
sources = ["tools/scale.c"]

[[tool.xbuild.template]]
input = "about.py.in"
output = "calc/about.py"

[[tool.xbuild.files]]
from = "{{ dirs.generated }}/seen.txt"
dest = "calc"
"""

GENERATOR_FILES = {
    "terms.txt": "40",
    "about.py.in": "VERSION = {{ project.version | quote }}",
    "native/left.c": "#include <terms/sum.h>\nint left(void) { return SUM; }\n",
    "tools/scale.c": "int scale(int term) { return term * 1; }\n",
    "tools/make_terms.c": r"""
        #include <stdio.h>
        int scale(int term);

        int main(int count, char **arguments) {
            char path[4096], sum[4096] = "0";
            int term, length = 1;
            FILE *terms = fopen("terms.txt", "r");
            if (!terms) return 1;
            sprintf(path, "%s/sum.h", arguments[1]);
            FILE *header = fopen(path, "w");
            while (fscanf(terms, "%d", &term) == 1) {
                term = scale(term);
                sprintf(path, "%s/term%d.c", arguments[1], term);
                fprintf(fopen(path, "w"), "int term%d(void) { return %d; }\n", term, term);
                fprintf(header, "int term%d(void);\n", term);
                length += sprintf(sum + length, " + term%d()", term);
            }
            fprintf(header, "#define SUM %s\n", sum);
        }
    """,
}
