\echo Use "ALTER EXTENSION bpn UPDATE TO '0.2.0'" to load this file. \quit

-- What 0.2.0 adds to 0.1.0. CREATE EXTENSION runs bpn--0.1.0.sql and then this file.

ALTER FUNCTION bpn_activations(text, int, "any") SUPPORT bpn_prediction_support;
ALTER FUNCTION bpn_activations(bytea, int, "any") SUPPORT bpn_prediction_support;
