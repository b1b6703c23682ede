version: v2
lint:
  use: [STANDARD]
  except:
    - SERVICE_SUFFIX # Log, Shard and Admin are the product's own words.
    - ENUM_ZERO_VALUE_SUFFIX # A put is the default op, and costs no bytes.
