drop table if exists recipients;
create table recipients (name text, email text, region text);
insert into recipients values
    ('Coast office', 'coast@example.org', 'Coast'),
    ('Inland office', 'inland@example.org', 'Inland');

drop table if exists orders;
create table orders (region text, product text, units integer);
insert into orders values
    ('Coast', 'Hinges', 40),
    ('Coast', 'Nuts & bolts', 250),
    ('Inland', 'Hinges', 15);
