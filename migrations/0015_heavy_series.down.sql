ALTER TABLE usage_series DROP weight, DROP displaced;
