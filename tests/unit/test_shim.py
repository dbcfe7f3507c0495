"""`python -m tests.unit.test_shim` builds the shims."""

import hashlib
import re
import subprocess
import tempfile

import pytest

from dap_cuda.cli.watching.starting import ENDINGS_IMAGE
from dap_cuda.gdb.process import GdbError
from dap_cuda.shim.launch_log import LAUNCHES_IMAGE
from dap_cuda.shim.loader import CHECKS_IMAGE, FOLLOWING_IMAGE, IMAGE, slot_of

# One segment at address 0, with the variables last, and nothing left for a loader to do.
LINKER_SCRIPT = """
PHDRS { all PT_LOAD; }
SECTIONS {
  .text 0 : { *(.text*) *(.rodata*) } :all
  .eh_frame : { *(.eh_frame) } :all
  .bss : { *(.bss*) } :all
  /DISCARD/ : { *(.comment) *(.note*) }
}
"""
OPTIONS = (
    "-O2 -Wall -Wextra -Werror -ffreestanding -nostdlib -static -fPIE -fvisibility=hidden "
    "-fno-stack-protector -fasynchronous-unwind-tables -fno-ipa-icf "
    "-Wl,-N,-e0,--build-id=none,--no-warn-rwx-segments"
)
LIBRARY_OPTIONS = (
    "-O2 -Wall -Wextra -Werror -nostdlib -shared -fPIC -fvisibility=hidden -fno-stack-protector "
    "-U_FORTIFY_SOURCE -Wl,--build-id=none,-z,now,-z,nodelete,-z,noseparate-code"
)
IMAGES = IMAGE, CHECKS_IMAGE, FOLLOWING_IMAGE, LAUNCHES_IMAGE, ENDINGS_IMAGE


def stamp(image):
    files = [image.with_suffix(".c"), *sorted(image.parent.glob(f"{image.stem}*.h"))]
    return f"source_{hashlib.sha256(b''.join(e.read_bytes() for e in files)).hexdigest()[:16]}"


@pytest.mark.parametrize("image", IMAGES, ids=lambda each: each.name)
def test_the_image_was_built_from_the_source_as_it_is(image):
    assert stamp(image).encode() in image.read_bytes()


@pytest.mark.parametrize(
    ("entry", "code", "slot"),
    [
        # The start of cuLaunchKernel in drivers 470, 535 and 580.
        (0x25CE40, "813dee634b0100ba1c327414ff25c6223b01", 0x160F118),
        (0x32F860, "813d3e938d0100ba1c32740cff25c6187e01", 0x1B11138),
        (
            0x39FBE0,
            "554889e541544883ec08813d5c61830500ba1c320f84860000008b45184883ec08ff7530ff7528ff7520"
            "508b451050ff1563078305",
            0x5BD0378,
        ),
    ],
)
def test_the_slot_of_a_drivers_function(entry, code, slot):
    assert slot_of(entry, bytes.fromhex(code)) == slot


def test_a_function_that_is_not_the_drivers_is_left_alone():
    with pytest.raises(GdbError, match="not laid out as expected"):
        slot_of(0x1000, bytes.fromhex("f30f1efaff25c6223b01"))


if __name__ == "__main__":
    for image in IMAGES:
        with tempfile.NamedTemporaryFile("w") as script:
            script.write(f"{LINKER_SCRIPT}{stamp(image)} = 0;")
            script.flush()
            options = [*OPTIONS.split(), "-T", script.name]
            if image == ENDINGS_IMAGE:
                options = [*LIBRARY_OPTIONS.split(), f"-Wl,--defsym={stamp(image)}=0"]
            subprocess.run(["cc", *options, image.with_suffix(".c"), "-o", image], check=True)
        if image == FOLLOWING_IMAGE:
            # Stacks know a shim's frames by their names.
            listed = subprocess.check_output(["nm", image], text=True)
            own = re.findall(r" t (?!dapcuda_)(\S+)", listed)
            renames = [f"--redefine-sym={each}=dapcuda_{each}" for each in own]
            subprocess.run(["objcopy", *renames, image], check=True)
        image.chmod(0o644)
