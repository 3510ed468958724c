drop table if exists stock;
create table stock (product text, on_hand integer, reorder_at integer);
insert into stock values
    ('Nuts & bolts', 12, 50),
    ('Hinges', 340, 100),
    ('Washers <6 mm', 0, 200);
