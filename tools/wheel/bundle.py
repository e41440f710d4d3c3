"""Copies the module, the command and the plug-in into the package, with private libraries.

    bundle.py LIBRARIES PACKAGE CORE MODULE PROGRAM...

Each library gets a new name, and so does each of oneDNN's symbols. No other copy
in the process can then be taken for ours, or ours for it.
"""

import importlib.metadata
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

# The process must have only one of each. OpenMP comes along for machines that lack it.
FROM_THE_SYSTEM = ("libstdc++.", "libgcc_s.")
OPENMP = "libgomp.so.1"
# conda-forge's libraries need this one function from g++ 14's runtime. It ends the
# process, so std::terminate() can stand in, and then g++ 12's runtime will do.
TOO_NEW = ("__cxa_call_terminate", "CXXABI_1.3.15")
STAND_IN = ("_ZSt9terminatev", "GLIBCXX_3.4")


def patchelf(*arguments: str | Path) -> str:
    return subprocess.check_output(["patchelf", *arguments], text=True)


def needed(file: Path, folders: list[Path]) -> list[Path]:
    return [
        folder / name
        for name in patchelf("--print-needed", file).split()
        for folder in folders
        if (folder / name).exists() and not name.startswith(FROM_THE_SYSTEM)
    ]


def private(name: str) -> str:
    return name if name == OPENMP else name.replace("lib", "libprimcache_", 1)


def onednn_symbols(library: Path) -> list[str]:
    with library.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        return [symbol.name for symbol in symbols if "dnnl" in symbol.name]


def ask_for_the_older_version(library: Path) -> None:
    with library.open("r+b") as file:
        section = ELFFile(file).get_section_by_name(".gnu.version_r")
        if section is None:
            return
        entries = {
            entry.name: section.structs.Elf_Vernaux.build(entry.entry)
            for _, of_a_library in section.iter_versions()
            for entry in of_a_library
        }
        if TOO_NEW[1] not in entries:
            return
        old, model = entries[TOO_NEW[1]], entries[STAND_IN[1]]
        # An entry is a hash, an index, a name and a link, of four bytes each.
        table = section.data().replace(
            old, model[:4] + old[4:8] + model[8:12] + old[12:]
        )
        file.seek(section["sh_offset"])
        file.write(table)


def copy_licences(libraries: Path, names: set[str], folder: Path) -> None:
    built_in = (
        "cli11",
        "dlpack",
        "libarchive",
        "libhwy",
        "onnxruntime-cpp",
        "nlohmann_json",
        "xxhash",
    )
    shutil.copytree(
        libraries / "share/licenses/gcc-libs", folder / "libgomp", dirs_exist_ok=True
    )
    for listing in (libraries / "conda-meta").glob("*.json"):
        package = json.loads(listing.read_text())
        texts = Path(package["extracted_package_dir"]) / "info/licenses"
        files = {Path(file).name for file in package["files"]}
        if (package["name"] in built_in or files & names) and texts.exists():
            shutil.copytree(texts, folder / package["name"], dirs_exist_ok=True)
        if package["name"] == "readline":
            shutil.copy(texts / "COPYING", folder / "libgomp/COPYING3")
    # oneDNN has ittapi inside it too, and the only copy of its terms.
    shutil.copytree(
        folder / "onednn",
        folder / "ittapi",
        ignore=lambda *_: ["LICENSE"],
        dirs_exist_ok=True,
    )
    (folder / "nanobind").mkdir(exist_ok=True)
    for file in importlib.metadata.files("nanobind") or []:
        if file.name == "LICENSE":
            shutil.copy(str(file.locate()), folder / "nanobind")
        elif file.name == "robin_map.h":
            (folder / "nanobind/robin_map").write_text(
                file.read_text().partition("*/")[0]
            )


def main(
    libraries: Path, package: Path, core: Path, module: Path, *programs: Path
) -> None:
    folder = package / "bundled"
    folder.mkdir(parents=True, exist_ok=True)
    renamed = {TOO_NEW[0]: STAND_IN[0]} | {
        symbol: f"primcache_{symbol}"
        for symbol in onednn_symbols(libraries / "lib/libdnnl.so")
    }
    queue = [
        (module, package / module.name),
        *((each, folder / each.name) for each in programs),
    ]
    found: set[str] = set()
    with tempfile.NamedTemporaryFile("w") as names:
        names.writelines(f"{old} {new}\n" for old, new in renamed.items())
        names.flush()
        for source, copy in queue:
            shutil.copy(source, copy)
            if copy.name == OPENMP:
                continue
            ask_for_the_older_version(copy)
            edits = ["--set-rpath", "$ORIGIN:$ORIGIN/bundled"]
            if source.name in found:
                edits += ["--set-soname", copy.name]
            for library in needed(source, [libraries / "lib", core.parent]):
                name = library.name
                edits += ["--replace-needed", name, private(name)]
                if name not in found:
                    found.add(name)
                    queue.append((library, folder / private(name)))
            patchelf("--rename-dynamic-symbols", names.name, copy)
            patchelf(*edits, copy)
    copy_licences(libraries, found, folder / "licences")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
