"""The time that `suffice audit report` takes over many packets, each made from one real packet.

python benchmarks/report.py PACKET [--packets 1000]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import SUFFICE, timed

from suffice.model.audit import ENTRY, Entry, Origin
from suffice.packet import canonical, open_packet, write_packet


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packet", type=Path)
    parser.add_argument("--packets", type=int, default=1000)
    args = parser.parse_args()
    packet = open_packet(args.packet)
    files = {name: packet.read(name) for name in packet.files}
    with TemporaryDirectory() as scratch:
        for number in range(args.packets):
            files[ENTRY] = canonical(Entry(Origin(f"job {number}", change=str(number))))
            write_packet(Path(scratch, "packets", str(number)), packet.kind, files)
        log = Path(scratch, "log")
        cost = timed((*SUFFICE, "audit", "report", "--dir", "packets"), scratch, log)
        print(log.read_text().partition("\n")[0])
    size = sum(map(len, files.values())) / 2**10
    print(f"{args.packets:,} packets of {size:,.0f} kB: {cost.wall:.2f} s, {cost.cpu:.2f} s of CPU")


if __name__ == "__main__":
    main()
