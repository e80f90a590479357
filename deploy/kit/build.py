"""Build the offline kit for a gateway. Needs only Python with pip, and a package index."""

import argparse
import hashlib
import json
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
SHIPPED_BUNDLE = SOURCE / "edge/ruld/models/cmapss"
PIP = "pip==25.3"
UNPACKED_PIP = "pip"  # beside the kits; from its wheel it would be compiled on each run
OLDEST_GLIBC_MINOR = 17  # manylinux2014, the first with aarch64


@dataclass(frozen=True)
class Target:
    name: str
    python: str
    machine: str
    glibc_minor: int
    cuda: int

    def __str__(self) -> str:
        """As the installer describes the interpreter that it finds."""
        return f"Python {self.python_series} on {self.machine}"

    @property
    def python_series(self) -> str:
        return ".".join(self.python.split(".")[:2])

    @property
    def markers(self) -> dict[str, str]:
        return {
            "implementation_name": "cpython",
            "implementation_version": self.python,
            "os_name": "posix",
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            "platform_system": "Linux",
            "python_full_version": self.python,
            "python_version": self.python_series,
            "sys_platform": "linux",
        }

    @property
    def pip_options(self) -> list[str]:
        # pip does not infer that a glibc runs what was built for older ones.
        policies = [f"manylinux_2_{minor}" for minor in range(self.glibc_minor, OLDEST_GLIBC_MINOR - 1, -1)]
        platforms = [f"--platform={policy}_{self.machine}" for policy in (*policies, "manylinux2014")]
        return [f"--python-version={self.python}", "--implementation=cp", "--only-binary=:all:", *platforms]


JETPACKS = {
    "6": Target("jetpack6", python="3.10.12", machine="aarch64", glibc_minor=35, cuda=12),  # Ubuntu 22.04
    "7": Target("jetpack7", python="3.12.3", machine="aarch64", glibc_minor=39, cuda=13),  # Ubuntu 24.04
}


def local_target(python: str) -> Target:
    """A gateway like this machine. CUDA 12's bindings also work with newer drivers."""
    library, version = platform.libc_ver()
    if library != "glibc":
        sys.exit("Error: --like-this-machine needs a Linux with glibc")
    series = ".".join(python.split(".")[:2])
    return Target(
        f"{platform.machine()}-py{series}", python, platform.machine(), int(version.split(".")[1]), 12
    )


def run(*command: str | Path) -> None:
    finished = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if finished.returncode:
        sys.exit(f"{finished.stdout}Error: the kit was not built, for the reason above")


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def copy_model(model: Path, copy: Path) -> None:
    """A bundle, or a folder with one for each kind and component. Hidden folders are unfinished ones."""

    def folders_with(*names: str) -> list[Path]:
        found = {file.parent.relative_to(model) for name in names for file in model.rglob(name)}
        return sorted(each for each in found if not any(part.startswith(".") for part in each.parts))

    for folder in folders_with("manifest.json", "model.onnx") or [Path()]:
        copy_bundle(model / folder, copy / folder)
    for folder in folders_with("kind.json"):
        if not (copy / folder).is_dir():
            sys.exit(f"Error: the kind in {model / folder} has no bundle")
        shutil.copyfile(model / folder / "kind.json", copy / folder / "kind.json")


def copy_bundle(bundle: Path, copy: Path) -> None:
    """Only what its manifest lists, and only if sound: better to learn of damage here than on site."""
    try:
        checksums = dict(json.loads((bundle / "manifest.json").read_bytes())["sha256"])
    except (OSError, ValueError, KeyError, TypeError):
        sys.exit(f"Error: no model bundle at {bundle}: give the folder that `ruld train --out` wrote")
    copy.mkdir(parents=True)
    shutil.copyfile(bundle / "manifest.json", copy / "manifest.json")
    for name, checksum in checksums.items():
        file = bundle / Path(name).name
        if not file.is_file() or sha256(file) != checksum:
            sys.exit(f"Error: {file} is missing or damaged")
        shutil.copyfile(file, copy / file.name)


def prepare_common_part(bundle: Path, common: Path, scratch: Path) -> Path:
    """Fill `common` with what every kit holds. Returns ruld's wheel."""
    copy_model(bundle, common / "bundle")
    for file in ("install.sh", "launcher.sh", "ruld.toml"):
        shutil.copyfile(HERE / file, common / file)
    shutil.copytree(SOURCE / "systemd", common / "systemd")
    shutil.copytree(SOURCE / "deploy/mosquitto", common / "mosquitto")
    for folder in ("configs", "docs"):  # for a site with no network
        shutil.copytree(
            SOURCE / folder, common / folder, ignore=shutil.ignore_patterns("*.py", "__pycache__")
        )
    pip = (sys.executable, "-m", "pip")
    run(*pip, "download", "--no-deps", "--only-binary=:all:", "--dest", scratch, PIP)
    with zipfile.ZipFile(next(scratch.glob("pip-*.whl")).rename(common / "pip.whl")) as wheel:
        wheel.extractall(common.with_name(UNPACKED_PIP))
    run(*pip, "wheel", "--no-deps", "--wheel-dir", scratch, SOURCE)
    return next(scratch.glob("ruld-*.whl"))


def gather_wheels(ruld: Path, target: Target, kit: Path) -> None:
    """Fetch all that ruld needs on the target, and pin it by hash."""
    pip = (
        sys.executable,
        str(HERE / "pip_as.py"),
        str(kit.with_name(UNPACKED_PIP)),
        json.dumps(target.markers),
    )
    wanted = (f"{ruld}[gpu]", f"cuda-bindings=={target.cuda}.*")
    run(*pip, "download", *target.pip_options, "--dest", kit / "wheels", *wanted)
    pins = (
        f"{'=='.join(wheel.name.split('-')[:2])} --hash=sha256:{sha256(wheel)}\n"
        for wheel in sorted((kit / "wheels").iterdir())
    )
    (kit / "requirements.txt").write_text("".join(pins))


def write_checksums(folder: Path, files: list[Path], name: str) -> None:
    lines = (f"{sha256(file)}  {file.relative_to(folder).as_posix()}\n" for file in sorted(files))
    (folder / name).write_text("".join(lines))


def without_local_ownership(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.isdir() or member.name.endswith("/install.sh") else 0o644
    return member


def build_kit(target: Target, ruld: Path, common: Path, out: Path) -> Path:
    print(f"Gathering wheels for {target}", file=sys.stderr)
    version = ruld.name.split("-")[1]
    kit = common.with_name(f"ruld-{version}-{target.name}")
    shutil.copytree(common, kit)
    gather_wheels(ruld, target, kit)
    (kit / "VERSION").write_text(f"{version}\n")
    (kit / "TARGET").write_text(f"{target}\n")
    write_checksums(kit, [file for file in kit.rglob("*") if file.is_file()], "SHA256SUMS")

    out.mkdir(parents=True, exist_ok=True)
    archive = out / f"{kit.name}.tar"  # wheels are compressed already
    with tarfile.open(archive, "w") as tar:
        tar.add(kit, kit.name, filter=without_local_ownership)
    write_checksums(out, [archive], f"{archive.name}.sha256")
    return archive


def python_version(text: str) -> str:
    if not re.fullmatch(r"3\.\d+(\.\d+)?", text):
        raise argparse.ArgumentTypeError("give a version such as 3.10")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jetpack", choices=JETPACKS, nargs="+", default=[], help="for these major versions")
    parser.add_argument(
        "--like-this-machine",
        nargs="?",
        const=platform.python_version(),
        type=python_version,
        metavar="PYTHON",
        help="for this processor and glibc, and this or the given version of Python",
    )
    parser.add_argument("--model", type=Path, default=SHIPPED_BUNDLE, help="its folder (default: C-MAPSS)")
    parser.add_argument("--out", type=Path, default=SOURCE / "dist", help="the folder (default: dist)")
    options = parser.parse_args()
    targets = [target for major, target in JETPACKS.items() if major in options.jetpack]
    if options.like_this_machine:
        targets.append(local_target(options.like_this_machine))
    if not targets:
        parser.error("give --jetpack or --like-this-machine")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            common = Path(scratch, "common")
            ruld = prepare_common_part(options.model, common, Path(scratch))
            for target in targets:
                print(build_kit(target, ruld, common, options.out))
    except OSError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
