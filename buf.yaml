version: v2
modules:
  - path: proto
lint:
  use: [BASIC]
  # Enum values are lower case so that proto's own JSON is the JSON that Baton documents.
  except: [ENUM_VALUE_UPPER_SNAKE_CASE]
