"""Writes random Python projects that build kernel texts, and knows where each line came from.

Every line of kernel code is written with a `§`. Run with the signs removed, a project gives the
texts to map. Run with each sign replaced by its own place, it gives the truth.
"""

import re
import textwrap

SHARED = [
    "int i = blockIdx.x * blockDim.x + threadIdx.x;",
    "if (i >= n) return;",
    "__syncthreads();",
    "float sum = 0;",
    "y[i] = sum;",
    "int pair[2] = {0};",
    'printf("%d of %d\\n", i, n);',
    "// é ü",
    "",
]
HEAD = "import string, textwrap, jinja2\n"


class Project:
    def __init__(self, random):
        self.random = random
        self.count = 0
        self.modules = {"parts.py": HEAD, "main.py": HEAD}
        self.programs = [self.kernel() for _ in range(random.randint(2, 5))]

    def sources(self):
        return {name: text.replace("§", "") for name, text in self.modules.items()}

    def run(self):
        """Each text, with the set of places that each of its lines came from."""
        located = {
            name: "\n".join(
                line.replace("§", f"«{name}:{number}»")
                for number, line in enumerate(text.split("\n"), 1)
            )
            for name, text in self.modules.items()
        }
        for text, marked in zip(self._texts(self.sources()), self._texts(located), strict=True):
            assert re.sub("«.*?»", "", marked).split() == text.split()
            assert marked.count("\n") == text.count("\n")
            places = (re.findall(r"«(.*?):(\d+)»", line) for line in marked.split("\n"))
            yield text, [{(path, int(line)) for path, line in found} for found in places]

    def _texts(self, modules):
        names = {}
        for text in modules.values():
            exec(text, names)
        return [eval(call, names) for calls in self.programs for call in calls]

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def statements(self, low, high, shared=0.6):
        lines = []
        for _ in range(self.random.randint(low, high)):
            if self.random.random() < shared:
                lines.append(self.random.choice(SHARED))
            elif self.random.random() < 0.3:
                lines += ["for (int k = 0; k < n; k++) {", f"  sum += {self.fresh('w')}[k];", "}"]
            else:
                lines.append(f"sum += x[i] * {self.fresh('c')};")
        return lines

    def function(self, head, body):
        return [f"{head}(float* x, float* y, int n) {{", *(f"  {line}" for line in body), "}"]

    def kernel(self):
        """Defines a builder, and returns some calls of it."""
        name, pick = self.fresh("kernel"), self.random.choice
        form = pick([*TEMPLATES, self.plain, self.plain, self.appended, self.joined])
        head = f'extern "C" __global__ void {name}'
        body = [*self.statements(1, 5), f"y[0] = {self.fresh('own')};", *self.statements(0, 3)]
        if form in TEMPLATES:
            for hole in self.random.sample(["<kind> v = x[i];", "sum *= <size>;", "<body>"], 2):
                body.insert(self.random.randint(0, len(body)), hole)
            head += pick(["", "", "_<kind>"])
            code = f"return {form(self, self.function(head, body))}"
        else:
            code = form(self.function(head, body))
        prefix = pick(["", "", f"{self.helper()} + ", "'// made\\n'.upper() * 3 + "])
        steps = self.constant(self.statements(1, 2) + self.statements(1, 2, shared=0))
        self.modules["main.py"] += (
            f"def make_{name}(kind, size, body):\n    {code}\n"
            f"def build_{name}(*values):\n    return {prefix}make_{name}(*values)\n"
            f"NAMES_{name} = {name!r}\n"
        )
        generated = "'\\n'.join(f'{c}({i})' + chr(59) for i, c in enumerate('abc'))"
        bodies = [steps, generated, "str()"]
        return [
            f"build_{name}({kind!r}, {self.random.randint(1, 99)}, {pick(bodies)})"
            for kind in self.random.sample(["float", "double", "int"], self.random.randint(1, 2))
        ]

    def helper(self):
        return self.constant(self.function(f"__device__ void {self.fresh('help')}", SHARED[:3]))

    def constant(self, lines):
        name = self.fresh("PART")
        self.modules[self.random.choice(list(self.modules))] += f"{name} = {self.quote(lines)}\n"
        return name

    def quote(self, lines, prefix=""):
        """The lines as one literal, in one of the ways that Python allows."""
        marked = [re.sub(r"^(\s*)(?=\S)", r"\1§", line) if line.strip() else "" for line in lines]
        escaped = [line.replace("\\", "\\\\") for line in marked]
        style = self.random.choice(["raw", "escaped", "continued", "adjacent", "one", "dedent"])
        if style == "raw":
            return f"r{prefix}'''\n" + "\n".join(marked) + "\n'''"
        if style == "escaped":
            return f"{prefix}'''" + "\n".join(escaped) + "\n'''"
        if style == "continued":
            return f"{prefix}'\\\n" + "".join(f"{line}\\n\\\n" for line in escaped) + "'"
        if style == "adjacent":
            return "(\n" + "".join(f"{prefix}'{line}\\n'  # Note.\n" for line in escaped) + ")"
        if style == "one":
            return f"{prefix}'" + "".join(f"{line}\\n" for line in escaped) + "'"
        indented = textwrap.indent("\n".join(escaped), "\t\t")
        return f"textwrap.dedent({prefix}'''\n{indented}\n''')"

    def plain(self, lines):
        return f"return {self.quote(lines)}{self.random.choice(['', '.strip()'])}"

    def appended(self, lines):
        return "\n    ".join(
            ["code = str()", *(f"code += {self.quote([line])}" for line in lines), "return code"]
        )

    def joined(self, lines):
        return "return '\\n'.join([" + ",\n".join(self.quote([line]) for line in lines) + "])"


def holes(lines, shape, doubled=""):
    for sign in doubled:
        lines = [line.replace(sign, sign * 2) for line in lines]
    return [re.sub(r"<(\w+)>", shape, line) for line in lines]


ARGUMENTS = "kind=kind, size=size, body=body"


def with_jinja(project, lines):
    lines = holes(lines, r"{{ \1 }}")
    loop = ["{% for k in range(2) %}", f"sum -= {project.fresh('u')}[{{{{ k }}}}];", "{% endfor %}"]
    branch = ["{% if size > 50 %}", f"sum /= {project.fresh('big')};", "{% endif %}"]
    text = project.quote([lines[0], *loop, *lines[1:-1], *branch, lines[-1]])
    return f"jinja2.Template({text.replace('§{%', '{%')}).render({ARGUMENTS})"


def with_template(project, lines):
    text = project.quote(holes(lines, r"${\1}"))
    return f"string.Template({text}).substitute({ARGUMENTS})"


def with_replace(project, lines):
    text = project.quote(holes(lines, lambda match: match[1].upper()))
    return f"{text}.replace('KIND', kind).replace('SIZE', str(size)).replace('BODY', body)"


def with_sums(project, lines):
    text = "\n".join(f"§{line.strip()}" if line.strip() else "" for line in lines) + "\n"
    return "(r'''" + re.sub(r"<(\w+)>", r"''' + str(\1) + r'''", text) + "''')"


TEMPLATES = [
    lambda p, lines: p.quote(holes(lines, r"{\1}", "{}"), "f"),
    lambda p, lines: p.quote(holes(lines, r"{\1}", "{}")) + f".format({ARGUMENTS})",
    lambda p, lines: p.quote(holes(lines, r"%(\1)s", "%")) + f" % dict({ARGUMENTS})",
    with_template,
    with_jinja,
    with_replace,
    with_sums,
]
