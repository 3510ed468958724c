drop table if exists sales;
drop table if exists recipients;
create table sales (day text, area text, product text, units integer, price integer);
create table recipients (email text, area text);
