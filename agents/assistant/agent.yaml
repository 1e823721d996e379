# To change this agent, run `toolbay agent assistant --show-config > agent.yaml`, and then move that
# file to a new folder agents/assistant beside your toolbay.yaml.
version: 1
preset: assistant
description: Answers from a folder of notes and documents, and writes new ones.
prompt_file: prompt.md
