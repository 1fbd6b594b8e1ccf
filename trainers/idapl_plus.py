"""Copy this file into a checkout's trainers/ and add `import trainers.coop_idapl` to train.py."""

from idapl.plugin.registration import register

register("IDAPLPlus")
