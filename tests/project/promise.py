"""Judges whether a program written against one list of public facts still works with another."""

import ast
import re
from inspect import Parameter

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
GATHERING = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def parameters(text):
    """Of a signature as Python prints it, with each default as text."""
    declared = ast.parse(f"def f{re.sub(r'=(<[^>]*>)', lambda default: f'={default[1]!r}', text)}: ...").body[0].args
    positional = [*declared.posonlyargs, *declared.args]
    defaults = dict(zip(reversed(positional), reversed(declared.defaults), strict=False))
    defaults |= dict(zip(declared.kwonlyargs, declared.kw_defaults, strict=True))
    kinds = {
        Parameter.POSITIONAL_ONLY: declared.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: declared.args,
        Parameter.VAR_POSITIONAL: [declared.vararg],
        Parameter.KEYWORD_ONLY: declared.kwonlyargs,
        Parameter.VAR_KEYWORD: [declared.kwarg],
    }
    return [
        Parameter(one.arg, kind, default=ast.unparse(defaults[one]) if defaults.get(one) else Parameter.empty)
        for kind, group in kinds.items()
        for one in filter(None, group)
    ]


def keeps_signature(old_text, new_text):
    old, new = parameters(old_text), parameters(new_text)
    old_places, new_places = ([p for p in side if p.kind in POSITIONAL] for side in (old, new))
    if len(new_places) > len(old_places) and any(p.kind == Parameter.VAR_POSITIONAL for p in old):
        return False  # The added parameter would swallow the first of *args.
    unclaimed = list(new)
    for was in old:
        if was.kind in GATHERING:
            heirs = [p for p in unclaimed if p.kind == was.kind]
        else:
            heirs = new_places[old_places.index(was) :][:1] if was.kind in POSITIONAL else unclaimed
            heirs = [p for p in heirs if was.kind not in NAMED or (p.name == was.name and p.kind in NAMED)]
        if not heirs or was.default not in (Parameter.empty, heirs[0].default):
            return False
        unclaimed.remove(heirs[0])
    return all(p.kind in GATHERING or p.default is not Parameter.empty for p in unclaimed)


def keeps_option(old, new):
    """Lines such as `command run -o --output npy|npz multiple required`."""

    def words_of(line):
        _, command, *words = line.split()
        names, traits = {word for word in words if word.startswith("-")}, {"multiple", "required"}.intersection(words)
        return command, names, traits, {choice for word in {*words} - names - traits for choice in word.split("|")}

    (command, names, traits, choices), (new_command, new_names, new_traits, new_choices) = words_of(old), words_of(new)
    takes_the_values = new_choices == {"VALUE"} or choices <= new_choices if choices else not new_choices
    keeps_traits = traits - new_traits <= {"required"} and new_traits - traits <= {"multiple"}
    return command == new_command and names <= new_names and takes_the_values and keeps_traits


def keeps(old, new):
    if re.match(r"command \S+ -", old):
        return new.startswith("command ") and keeps_option(old, new)
    if old.startswith("command "):
        return new == old.removesuffix(" required")
    if signature := re.fullmatch(r"([\w. ]+)(\(.*\))", old):
        return new.startswith(f"{signature[1]}(") and keeps_signature(signature[2], new.removeprefix(signature[1]))
    kind, colon, fields = old.partition(": ")
    return bool(colon) and new.startswith(kind + colon) and {*fields.split()} <= {*new.split()}


def broken(recorded, current):
    """The recorded facts that fail today, and whatever a recorded command has begun to require."""
    lost = [old for old in recorded - current if not any(keeps(old, new) for new in current)]
    commands = tuple({f"command {line.split()[1]} " for line in recorded if line.startswith("command ")})
    required = [new for new in current - recorded if new.startswith(commands) and new.endswith(" required")]
    return sorted(lost + [new for new in required if not any(keeps(old, new) for old in recorded)])
