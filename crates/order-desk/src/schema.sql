CREATE TABLE IF NOT EXISTS products (
    name TEXT PRIMARY KEY,
    cents BIGINT NOT NULL
);

INSERT INTO products VALUES ('cocoa', 1250), ('coffee', 900), ('tea', 450) ON CONFLICT DO NOTHING;

-- Each customer's orders are numbered from 1.
CREATE TABLE IF NOT EXISTS customers (
    user_id TEXT PRIMARY KEY,
    last_order BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS orders (
    user_id TEXT NOT NULL REFERENCES customers,
    number BIGINT NOT NULL,
    product TEXT NOT NULL REFERENCES products,
    quantity BIGINT NOT NULL,
    cents BIGINT NOT NULL,
    state TEXT NOT NULL DEFAULT 'confirming',
    version BIGINT NOT NULL DEFAULT 1,
    PRIMARY KEY (user_id, number)
);
