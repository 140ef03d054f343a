"""Random programs of a few modules, whose parts can be drawn again one at a time."""

import random

MODULES = ("m0", "m1", "m2")
HEADER = "import functools\n"


class Program:
    """Each part is a top-level definition that uses only parts before it, so none recurs."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        kinds = [self.constant, self.function, self.function, self.klass, self.cached, self.table]
        kinds += [self.instance, self.memo, self.registry, self.state]
        self.parts = []  # module, maker, expression that uses it, text
        for index in range(21):
            maker = self.random.choice(kinds)
            self.parts.append([MODULES[index // 7], maker, None, None])
            self.parts[index][2:] = maker(index)
        self.tests = [self.test(index) for index in range(16)]

    def value(self, before, argument="1", module=None):
        """An expression over the earlier parts, as written in that module."""
        module = module or self.parts[before][0]
        terms = [str(self.random.randrange(9))]
        for index in self.random.sample(range(before), min(before, self.random.randrange(3))):
            owner, maker, use, _ = self.parts[index]
            if maker != self.state or module == "test":
                prefix = "" if owner == module else self.random.choice([f"{owner}.", f"{owner}_"])
                terms.append(use.replace("@", prefix).replace("ARG", argument))
        return " + ".join(terms)

    def body(self, index, indent="    "):
        lines = [f"y = {self.value(index, 'x')}"]
        for _ in range(self.random.randrange(3)):
            test, value = f"x == {self.random.randrange(3)}", self.value(index, "x")
            lines += self.random.choice(
                [
                    [f"if {test}:", f"    return {value}"],
                    [f"if {test}:", f"    y += {value}", "else:", "    y -= 1"],
                    ["for _ in range(x):", f"    y += {value}"],
                    ["try:", "    y //= x", "except ZeroDivisionError:", f"    y = {value}"],
                    [f"y = (lambda x: {value})(x) if {test} else y"],
                ]
            )
        return "".join(f"{indent}{line}\n" for line in [*lines, "return y"])

    def constant(self, n):
        return f"@p{n}", f"p{n} = {self.value(n)}\n"

    def function(self, n):
        return (
            f"@p{n}(ARG)",
            f"def p{n}(x, z={self.value(n)}):\n    x = (x + z) % 3\n{self.body(n)}",
        )

    def cached(self, n):
        return f"@p{n}(ARG)", f"@functools.cache\ndef p{n}(x):\n{self.body(n)}"

    def memo(self, n):
        lines = ["if x not in kept{n}:", "    kept{n}[x] = {value}", "return kept{n}[x]"]
        body = "".join(f"    {line}\n" for line in lines).format(n=n, value=self.value(n, "x"))
        return f"@p{n}(ARG)", f"kept{n} = {{}}\ndef p{n}(x):\n{body}"

    def klass(self, n):
        base = f"class Base{n}:\n    size = {self.value(n)}\n    def get(self, x):\n"
        base += "        return getattr(self, 'on_' + str(x), self.other)(x)\n"
        base += "    def other(self, x): return self.size\n"
        members = [f"    size = {self.value(n)}\n", "    def other(self, x): return x\n"]
        members += [f"    def on_{x}(self, x):\n{self.body(n, ' ' * 8)}" for x in range(2)]
        chosen = [member for member in members if self.random.random() < 0.4]
        return f"@p{n}().get(ARG)", f"{base}class p{n}(Base{n}):\n    pass\n{''.join(chosen)}"

    def instance(self, n):
        text = f"class Kind{n}:\n    @functools.cached_property\n    def lazy(self):\n"
        return f"@p{n}.lazy", f"{text}        return {self.value(n)}\np{n} = Kind{n}()\n"

    def table(self, n):
        rows = ", ".join(f"lambda: {self.value(n)}" for _ in range(3))
        return f"@p{n}[ARG]()", f"p{n} = [{rows}]\n"

    def registry(self, n):
        text = f"p{n} = []\ndef add{n}(f):\n    p{n}.append(f)\n    return f\n"
        for entry in self.random.sample(range(4), self.random.randrange(3)):
            text += f"@add{n}\ndef entry{n}_{entry}(): return {self.value(n)}\n"
        return f"sum(f() for f in @p{n})", text

    def state(self, n):
        text = f"box{n} = [0]\ndef p{n}(x):\n    if x == {self.random.randrange(3)}:\n"
        return (
            f"@p{n}(ARG)",
            f"{text}        box{n}.append({self.value(n)})\n    return box{n}[-1]\n",
        )

    def test(self, n):
        value = self.value(len(self.parts), str(n % 3), "test")
        return f"def test_{n}():\n    report({value})\n"

    def edit(self):
        """Draw a part again, and keep either all of it or one of its lines."""
        if self.random.random() < 0.15:
            n = self.random.randrange(len(self.tests))
            self.tests[n] = self.test(n)
            return
        part = self.parts[(n := self.random.randrange(len(self.parts)))]
        old, new = part[3].splitlines(True), part[1](n)[1].splitlines(True)
        differing = [i for i, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]]
        if len(old) == len(new) and differing:
            line = self.random.choice(differing)
            same_shape = [text.split()[0] for text in old] == [text.split()[0] for text in new]
            new = [*old[:line], new[line], *old[line + 1 :]] if same_shape else new
        part[3] = "".join(new)

    def imports(self, module):
        earlier = MODULES[: MODULES.index(module)] if module in MODULES else MODULES
        names = [(owner, n) for n, (owner, *_) in enumerate(self.parts) if owner in earlier]
        text = "".join(f"import {owner}\n" for owner in earlier)
        return text + "".join(f"from {owner} import p{n} as {owner}_p{n}\n" for owner, n in names)

    def files(self):
        """Each test skips, with the value that it computed as the reason."""
        found = {
            f"{module}.py": HEADER
            + self.imports(module)
            + "".join(text for owner, _, _, text in self.parts if owner == module)
            for module in MODULES
        }
        head = f"from reporting import report\n{self.imports('test')}"
        found["test_a.py"] = head + "".join(self.tests[:8])
        found["test_b.py"] = head + "".join(self.tests[8:])
        found["reporting.py"] = "import pytest\ndef report(value):\n    pytest.skip(str(value))\n"
        return found
