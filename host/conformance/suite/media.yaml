# The pictures are four coloured quarters; the PDF has the pages "One" and "Two".
format: 1
tool: read_file
needs: [decode]
files:
  a.png:
    base64: >-
      iVBORw0KGgoAAAANSUhEUgAAABAAAAAMCAIAAADkharWAAAAJElEQVR4nGNkYGhgwAb+YxVlYGDCIY4TDAcNLDiDg1o2
      DAcNAJiNApiUSEa1AAAAAElFTkSuQmCC
  cut.png:
    base64: >-
      iVBORw0KGgoAAAANSUhEUgAAABAAAAAMCAIAAADkharWAAAAJElEQQ==
  turned.jpg:
    base64: >-
      /9j/4AAQSkZJRgABAQAAAQABAAD/4QAiRXhpZgAATU0AKgAAAAgAAQESAAMAAAABAAYAAAAAAAD/2wBDAAgGBgcGBQgH
      BwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIsIxwcKDcpLDAxNDQ0Hyc5PTgyPC4zNDL/2wBDAQkJCQwLDBgN
      DRgyIRwhMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjL/wAARCAAMABADASIA
      AhEBAxEB/8QAFQABAQAAAAAAAAAAAAAAAAAABwb/xAAbEAABBQEBAAAAAAAAAAAAAAAAAwYXVdKjpP/EABQBAQAAAAAA
      AAAAAAAAAAAAAAT/xAAfEQAABQQDAAAAAAAAAAAAAAAAASJBYQIEBQYjQmL/2gAMAwEAAhEDEQA/ADOP3PWd0tCbH7or
      PQlooxNDZLP3KU0uxxIHpm0XnOmnqx+pH//Z
  a.gif:
    base64: >-
      R0lGODdhEAAMAIEAAP//gAD/gP8AgAAAgCwAAAAAEAAMAAAIPQAHCBwoUIDBgwYJEkSIUOFAhgcdFoQoQOIAihUlYgzA
      sSNHACBDgvToUaRIkh1NhkT5USUAlgFcvmQpMyAAOw==
  a.webp:
    base64: >-
      UklGRjIAAABXRUJQVlA4TCYAAAAvD8ACAB8gEEjaH3qN+R/A+Q8eEkCYbTTJSU7yvocQ0f+A7dP6AA==
  a.bmp:
    base64: >-
      Qk1aAAAAAAAAADYAAAAoAAAABAAAAAMAAAABABgAAAAAACQAAADEDgAAxA4AAAAAAAAAAAAAgP8AgP8AgP//gP//gP8A
      gP8AgP//gP//gAAAgAAAgAD/gAD/
  a.tiff:
    base64: >-
      SUkqAAgAAAAKAAABBAABAAAABAAAAAEBBAABAAAAAwAAAAIBAwADAAAAhgAAAAMBAwABAAAAAQAAAAYBAwABAAAAAgAA
      ABEBBAABAAAAjAAAABUBAwABAAAAAwAAABYBBAABAAAAAwAAABcBBAABAAAAJAAAABwBAwABAAAAAQAAAAAAAAAIAAgA
      CAAAAIAAAID/AID/AIAA/4AA/4D//4D//4AA/4AA/4D//4D//4A=
  two.pdf:
    base64: >-
      JVBERi0xLjQKMSAwIG9iajw8L1R5cGUvQ2F0YWxvZy9QYWdlcyAyIDAgUj4+CmVuZG9iagoyIDAgb2JqPDwvVHlwZS9Q
      YWdlcy9LaWRzWzMgMCBSIDUgMCBSXS9Db3VudCAyL01lZGlhQm94WzAgMCAyMDAgMjRdL1Jlc291cmNlczw8L0ZvbnQ8
      PC9GPDwvVHlwZS9Gb250L1N1YnR5cGUvVHlwZTEvQmFzZUZvbnQvSGVsdmV0aWNhPj4+Pj4+Pj4KZW5kb2JqCjMgMCBv
      Ymo8PC9UeXBlL1BhZ2UvUGFyZW50IDIgMCBSL0NvbnRlbnRzIDQgMCBSPj4KZW5kb2JqCjQgMCBvYmo8PC9MZW5ndGgg
      Mjk+PnN0cmVhbQpCVCAvRiA5IFRmIDQgOCBUZCAoT25lKSBUaiBFVAplbmRzdHJlYW0KZW5kb2JqCjUgMCBvYmo8PC9U
      eXBlL1BhZ2UvUGFyZW50IDIgMCBSL0NvbnRlbnRzIDYgMCBSPj4KZW5kb2JqCjYgMCBvYmo8PC9MZW5ndGggMjk+PnN0
      cmVhbQpCVCAvRiA5IFRmIDQgOCBUZCAoVHdvKSBUaiBFVAplbmRzdHJlYW0KZW5kb2JqCnhyZWYKMCA3CjAwMDAwMDAw
      MDAgNjU1MzUgZiAKMDAwMDAwMDAwOSAwMDAwMCBuIAowMDAwMDAwMDUzIDAwMDAwIG4gCjAwMDAwMDAyMDIgMDAwMDAg
      biAKMDAwMDAwMDI1OSAwMDAwMCBuIAowMDAwMDAwMzM0IDAwMDAwIG4gCjAwMDAwMDAzOTEgMDAwMDAgbiAKdHJhaWxl
      cjw8L1NpemUgNy9Sb290IDEgMCBSPj4Kc3RhcnR4cmVmCjQ2NgolJUVPRgo=
cases:
  png: [{args: {path: a.png}}]
  jpeg-upright: [{args: {path: turned.jpg}}]
  gif: [{args: {path: a.gif}}]
  webp: [{args: {path: a.webp}}]
  bmp: [{args: {path: a.bmp}}]
  tiff: [{args: {path: a.tiff}}]
  crop: [{args: {path: a.png, crop: "4,2,8,8"}}]
  crop-outside: [{args: {path: a.png, crop: "100,100,8,8"}, fails: invalid_request}]
  damaged-picture: [{args: {path: cut.png}, fails: damaged}]
  pdf: [{args: {path: two.pdf}}]
  pdf-one-page: [{args: {path: two.pdf, pages: "2"}}]
  pdf-past-the-end: [{args: {path: two.pdf, pages: "3"}, fails: no_such_page}]
  damaged-pdf: [{files: {a.pdf: "%PDF-1.4\nnothing more\n"}, args: {path: a.pdf}, fails: damaged}]
