"""The one thing that setup.cfg cannot say: PoCL's wheel is for glibc, which Alpine lacks."""

import platform
from configparser import ConfigParser

from setuptools import setup

config = ConfigParser()
config.read("setup.cfg")
has_glibc = platform.system() != "Linux" or platform.libc_ver()[0] == "glibc"
requirements = config["options"]["install_requires"].strip().splitlines()
setup(install_requires=[line for line in requirements if has_glibc or "[pocl]" not in line])
