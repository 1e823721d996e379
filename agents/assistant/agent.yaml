# To change this agent, copy this folder to agents/assistant beside your toolbay.yaml.
version: 1
preset: assistant
description: Answers from a folder of notes and documents, and writes new ones.
prompt_file: prompt.md
