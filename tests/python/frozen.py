"""What a release promised, in a form that can be compared with today's build.

`python frozen.py VERSION` writes tests/frozen/VERSION's copy of the C headers and its names.
"""

import inspect
import re
import shutil
import subprocess
import sys

from programs import BUILD, SOURCE, TENON, output

FROZEN = SOURCE / "tests/frozen"
INCLUDES = [SOURCE / part / "include" for part in ("sdk", "core", "models")]
MAY_RISE = ("TENON_ABI_MINOR", "TENON_IR_VERSION")


def declarations(include):
    headers = "".join(header.read_text() for header in sorted(include.rglob("*.h")))
    return re.sub(r"/\*.*?\*/", "", headers, flags=re.DOTALL)


def functions(include):
    return re.findall(r"^TENON_EXPORT [^(]*?(\w+)\(", declarations(include), flags=re.MULTILINE)


def probe(include):
    """A C program that prints each size, offset and value, and compiles only if each type holds."""
    text = declarations(include)
    head = [f'#include "{path.relative_to(include)}"' for path in sorted(include.rglob("*.h"))]
    head += re.findall(r"^(?:TENON_EXPORT|typedef)[^;{]*;", text, flags=re.MULTILINE)
    body = []
    for name, members in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, flags=re.DOTALL):
        head.append(f"struct Then{name} {{{members}}};")
        grows = members.split()[:2] == ["uint32_t", "size;"]
        body.append(f'SHOW("{name} {"grows from" if grows else "has"}", sizeof({name}));')
        for each in filter(str.strip, members.split(";")):
            member = (re.search(r"\(\*(\w+)\)", each) or re.search(r"(\w+)(\[\w+\])?$", each))[1]
            now, then = (f"typeof((({kind}*)0)->{member})" for kind in (name, f"struct Then{name}"))
            body.append(f'SHOW("{name}.{member}", offsetof({name}, {member}));')
            body.append(
                f'SHOW("{name}.{member} type", __builtin_types_compatible_p({now}, {then}));'
            )
    numbers = re.findall(r"(TENON_\w+) =", text) + re.findall(
        r"#define (\w+) (?:\d|offsetof)", text
    )
    body += [f'SHOW("{n}{" grows from" if n in MAY_RISE else ""}", {n});' for n in numbers]
    body += [f'printf("{n} %s 0\\n", {n});' for n in re.findall(r'#define (\w+) "', text)]
    show = '#define SHOW(name, number) printf(name " %lld\\n", (long long)(number))'
    return "\n".join(["#include <stdio.h>", show, *head, "int main(void) {", *body, "}"])


def breaks(frozen, includes, folder):
    """How the headers under `includes` differ from the frozen ones, other than by growing."""
    facts = []
    for paths in ([frozen], includes):
        built = subprocess.run(
            ["gcc", "-std=gnu11", *(f"-I{p}" for p in paths), "-xc", "-", "-o", folder / "probe"],
            input=probe(frozen),
            text=True,
            capture_output=True,
        )
        if built.returncode != 0:
            return [line for line in built.stderr.splitlines() if "error" in line]
        facts.append(
            [line.rsplit(" ", 1) for line in output(program=folder / "probe").splitlines()]
        )
    return [
        f"{name} {then}, and now {new_name} {now}"
        for (name, then), (new_name, now) in zip(*facts, strict=True)
        if name != new_name or (int(now) < int(then) if "grows" in name else now != then)
    ]


def flags(program, *command):
    text = output(*command, "--help", program=program)
    yield " ".join([program.name, *command])
    for flag in re.findall(r"^ +(?:-h, +)?(--?[a-z][a-z-]*)", text, flags=re.MULTILINE):
        yield " ".join([program.name, *command, flag])
    listed = re.search(r"^subcommands:\n((?: .*\n)*)", text, flags=re.MULTILINE | re.IGNORECASE)
    for name in re.findall(r"^  ([a-z]+)", listed[1] if listed else "", flags=re.MULTILINE):
        yield from flags(program, *command, name)


def python_names(name, thing):
    yield name
    if inspect.isfunction(thing):
        for place, each in enumerate(inspect.signature(thing).parameters.values()):
            where = "" if each.kind == each.KEYWORD_ONLY else f"{place}:"
            default = "" if each.default is each.empty else f"={each.default!r}"
            if each.name != "self":
                yield f"{name} {where}{each.name}{default}"
    elif inspect.isclass(thing):
        for member, value in inspect.getmembers(thing):
            ours = inspect.isfunction(value) and value.__module__.startswith("tenon")
            if not member.startswith("_") or (member.startswith("__") and ours):
                yield from python_names(f"{name}.{member}", value)
        yield from (f"{name}.{field}" for field in getattr(thing, "__dataclass_fields__", ()))


def names():
    """Each command and flag, and each name and parameter of the Python package."""
    sys.path.insert(0, str(BUILD / "python"))
    import tenon

    found = {*flags(TENON), *flags(BUILD / "bin/tenon-conformance")}
    for name in set(tenon.__all__) - {"Error"}:
        found.update(python_names(f"tenon.{name}", getattr(tenon, name)))
    return found | {f"tenon.{name}" for name in tenon.__all__}


def copy_headers(target):
    for include in INCLUDES:
        for header in include.rglob("*.h"):
            (target / header.relative_to(include)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(header, target / header.relative_to(include))


if __name__ == "__main__":
    copy_headers(FROZEN / sys.argv[1] / "include")
    (FROZEN / sys.argv[1] / "names.txt").write_text("".join(f"{n}\n" for n in sorted(names())))
